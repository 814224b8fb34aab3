"""Simulated polyps, scan conditions and whole abdomens."""
