"""The CT colonography widget."""
