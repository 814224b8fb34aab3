"""Training and scoring of CT models."""
