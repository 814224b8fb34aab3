"""Training the outline network, in PyTorch."""
