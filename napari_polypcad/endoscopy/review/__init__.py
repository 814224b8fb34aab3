"""What readers decide about frames and clips, and its store."""
