"""Files, tables and the review store, shared by both halves."""
