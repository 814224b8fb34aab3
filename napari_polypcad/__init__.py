"""Find and judge colon polyps in napari."""
