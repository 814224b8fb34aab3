"""Stage: from a scan to the colon's lumen."""
