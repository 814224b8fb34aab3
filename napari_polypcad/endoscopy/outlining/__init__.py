"""Stage: judge a view, and outline its polyps."""
