"""Stage: score the candidates and rank them."""

from napari_polypcad.ct.model.scoring import load_model

__all__ = ["load_model"]
