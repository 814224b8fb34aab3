"""A folder of studies to read: what is there, how far each has got, and detection ahead of the reader."""
