"""Polyps in endoscopy frames and video: frame -> field of view -> outline -> features -> class."""
