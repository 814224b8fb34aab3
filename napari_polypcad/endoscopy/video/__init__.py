"""Follow polyps through a clip, and give each one class."""

from napari_polypcad.endoscopy.video.search import analyse_clip

__all__ = ["analyse_clip"]
