"""Detections kept on disk by scan, so that a scan opens again without detecting again."""

from dataclasses import asdict
from pathlib import Path
from typing import IO, Any

import numpy as np

from napari_polypcad.ct.colon.centreline import Centreline
from napari_polypcad.ct.colon.wall import Wall
from napari_polypcad.ct.model.ranking import Candidate, kind_by_size
from napari_polypcad.ct.pipeline import Detection
from napari_polypcad.ct.scan import Grid, triple
from napari_polypcad.ct.segmentation.pockets import GasMap
from napari_polypcad.ct.settings import Settings
from napari_polypcad.storage.archive import pack_archive, reading_archive
from napari_polypcad.storage.files import replacing
from napari_polypcad.storage.home import data_folder

FORMAT, FORMAT_VERSION = "polypcad detection", 2
_CANDIDATE_ARRAYS = ("histograms", "patch_lps_mm", "ring_lps_mm")
"""Each is stored as one array for all candidates."""


def detection_path(key: str) -> Path:
    return data_folder() / "detections" / f"{key}.npz"


def save_detection(path: Path, detection: Detection) -> None:
    with replacing(path) as scratch, scratch.open("wb") as stream:
        write_detection(stream, detection)


def _candidate_header(candidate: Candidate) -> dict[str, Any]:
    return {
        "centre": candidate.centre_lps_mm,
        "size": candidate.size_mm,
        "score": candidate.score,
        "axis": candidate.axis_lps,
        "features": candidate.features,
        "kind": candidate.kind,
        "long_axis": None if candidate.long_axis_lps_mm is None else candidate.long_axis_lps_mm.tolist(),
    }


def _stored_candidates(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> list[Candidate]:
    """Version 1 has no kinds and no long axes."""
    parts = {name: np.split(arrays[name], np.cumsum(header["lengths"][name], dtype=int)) for name in _CANDIDATE_ARRAYS}
    return [
        Candidate(
            centre_lps_mm=triple(stored["centre"]),
            size_mm=stored["size"],
            score=stored["score"],
            axis_lps=triple(stored["axis"]),
            features=stored["features"],
            kind=stored.get("kind") or kind_by_size(stored["size"]),
            long_axis_lps_mm=np.array(stored["long_axis"]) if stored.get("long_axis") else None,
            **{name: own[n] for name, own in parts.items()},
        )
        for n, stored in enumerate(header["candidates"])
    ]


def write_detection(stream: IO[bytes], detection: Detection) -> None:
    wall, candidates = detection.wall, detection.candidates
    centreline_header, centreline_arrays = detection.centreline.to_stored()
    gas_header, gas_arrays = detection.gas.to_stored() if detection.gas else ({}, {})
    header = {
        "candidates": [_candidate_header(candidate) for candidate in candidates],
        "lengths": {name: [len(getattr(c, name)) for c in candidates] for name in _CANDIDATE_ARRAYS},
        "grid": asdict(wall.grid),
        **centreline_header,
        **gas_header,
        "settings": asdict(detection.settings),
        **{name: getattr(detection, name) for name in ("lumen_ml", "notes", "model_name", "model_fingerprint")},
    }
    field = np.empty(wall.field.shape, np.uint8)
    for plane, values in zip(field, wall.field, strict=True):
        plane[:] = values * 255 + 0.5
    arrays = {
        "field": field,
        "seen": np.packbits(wall.seen),
        **centreline_arrays,
        **gas_arrays,
        **{
            name: np.concatenate([getattr(c, name) for c in candidates] or [[]], dtype=np.float32)
            for name in _CANDIDATE_ARRAYS
        },
    }
    pack_archive(stream, FORMAT, FORMAT_VERSION, header, arrays)


def load_detection(path: Path) -> Detection:
    with reading_archive(path, FORMAT, FORMAT_VERSION) as (header, arrays):
        settings, field = Settings.from_json(header["settings"]), arrays["field"] / np.float32(255)
        seen = np.unpackbits(arrays["seen"], count=field.size).view(bool).reshape(field.shape)
        grid = Grid(triple(header["grid"]["spacing_mm"]), triple(header["grid"]["origin_lps_mm"]))
        return Detection(
            candidates=_stored_candidates(header, arrays),
            wall=Wall(field, seen, grid, settings.surface.iso_level),
            centreline=Centreline.from_stored(header, arrays),
            lumen_ml=header["lumen_ml"],
            notes=tuple(header["notes"]),
            settings=settings,
            model_name=header["model_name"],
            model_fingerprint=header["model_fingerprint"],
            seconds={},
            gas=GasMap.from_stored(header, arrays),
        )
