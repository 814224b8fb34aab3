"""What leaves the review: tables, masks, pictures and the report of an examination."""
