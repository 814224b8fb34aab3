"""Reports as blocks, written as HTML or PDF."""
