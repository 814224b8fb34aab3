"""The tab in which marks are judged, and the dialog in which readers compare their verdicts."""
