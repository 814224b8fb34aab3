"""Stage: from the smoothed lumen to described candidates."""
