"""Slices, the view from inside and the unrolled wall."""
