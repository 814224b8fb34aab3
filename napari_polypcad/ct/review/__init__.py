"""What readers decide about a study, and its store."""
