"""Find and judge colon polyps in napari."""

import os

# onnxruntime reads this once, on import. Without it, loading a network writes a device ID and queues an upload.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
