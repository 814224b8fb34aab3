"""Detection on many scans."""
