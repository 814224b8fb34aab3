"""Folds, intervals and kernels that both halves use."""
