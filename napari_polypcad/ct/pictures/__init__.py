"""Pictures as RGB arrays, drawn without OpenGL, for the widget and the reports alike."""
