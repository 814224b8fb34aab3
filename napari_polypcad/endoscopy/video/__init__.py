"""Follow polyps through a clip, and give each one class."""

from napari_polypcad.endoscopy.video.following import follow_polyp
from napari_polypcad.endoscopy.video.search import analyse_clip
from napari_polypcad.endoscopy.video.views import classify_views

__all__ = ["analyse_clip", "classify_views", "follow_polyp"]
