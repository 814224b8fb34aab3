"""The views in the middle of the window: slices, the view from inside, the unrolled wall, and their layouts."""
