"""The endoscopy widget."""
