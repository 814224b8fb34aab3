"""What napari's own canvas shows."""
