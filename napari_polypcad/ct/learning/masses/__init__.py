"""Training the network that outlines cancers."""
