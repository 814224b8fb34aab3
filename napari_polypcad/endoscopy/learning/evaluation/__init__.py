"""Measuring the classifiers, and the report of it."""
