"""What the widget puts on napari's canvas, and the mouse there."""
