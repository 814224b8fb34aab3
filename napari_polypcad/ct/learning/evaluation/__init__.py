"""Measuring detection, and the report of it."""
