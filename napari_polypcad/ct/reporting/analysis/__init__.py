"""Many studies and readers at once: a summary, and exports for other programs. One study is in memory at a time."""
