"""The dock's controls."""
