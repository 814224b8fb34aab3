"""The dock under the picture: thumbnails, and a clip's timeline with its controls."""
