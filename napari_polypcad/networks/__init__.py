"""Neural networks: running ONNX files; and, with the `train` extra, training and writing them."""
