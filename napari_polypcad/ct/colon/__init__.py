"""The colon as a whole: its centreline, segments, quality, and the link between two positions."""
