"""Training and evaluating the endoscopy models."""
