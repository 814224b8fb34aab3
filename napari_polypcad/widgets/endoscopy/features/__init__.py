"""The paper's features of the selected polyp: subbands, shape, and each class's range."""
