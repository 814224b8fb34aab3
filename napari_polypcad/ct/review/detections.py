"""Detections kept on disk by scan, so that a scan opens again without detecting again."""

from dataclasses import asdict, fields
from pathlib import Path
from typing import IO, Any

import numpy as np

from napari_polypcad.ct.colon.centreline import Centreline
from napari_polypcad.ct.colon.wall import Wall
from napari_polypcad.ct.model.ranking import Candidate, kind_by_size
from napari_polypcad.ct.pipeline import Detection
from napari_polypcad.ct.scan import Grid, triple
from napari_polypcad.ct.settings import Settings
from napari_polypcad.storage.archive import pack_archive, reading_archive
from napari_polypcad.storage.files import replacing
from napari_polypcad.storage.home import data_folder

FORMAT, FORMAT_VERSION = "polypcad detection", 2
_CANDIDATE_ARRAYS = {
    "histograms": np.float32,
    "patch_lps_mm": np.float32,
    "ring_lps_mm": np.float32,
    "patch_faces": np.int32,
    "ring_faces": np.int32,
}
"""Each is stored as one array for all candidates. Version 1 has no faces."""
_CENTRELINE_ARRAYS = [part.name for part in fields(Centreline) if part.type is np.ndarray]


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
    parts = {name: np.split(arrays[name], np.cumsum(lengths, dtype=int)) for name, lengths in header["lengths"].items()}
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
    wall, centreline, candidates = detection.wall, detection.centreline, detection.candidates
    header = {
        "candidates": [_candidate_header(candidate) for candidate in candidates],
        "lengths": {name: [len(getattr(c, name)) for c in candidates] for name in _CANDIDATE_ARRAYS},
        "grid": asdict(wall.grid),
        "borders_mm": centreline.borders_mm,
        "doubts": centreline.doubts,
        "settings": asdict(detection.settings),
        **{name: getattr(detection, name) for name in ("lumen_ml", "notes", "model_name", "model_fingerprint")},
    }
    field = np.empty(wall.field.shape, np.uint8)
    for plane, values in zip(field, wall.field, strict=True):
        plane[:] = values * 255 + 0.5
    arrays = {
        "field": field,
        "seen": np.packbits(wall.seen),
        **{name: getattr(centreline, name) for name in _CENTRELINE_ARRAYS},
        **{
            name: np.concatenate([getattr(c, name) for c in candidates] or [[]]).astype(stored_as)
            for name, stored_as in _CANDIDATE_ARRAYS.items()
        },
    }
    pack_archive(stream, FORMAT, FORMAT_VERSION, header, arrays)


def load_detection(path: Path) -> Detection:
    with reading_archive(path, FORMAT, FORMAT_VERSION) as (header, arrays):
        settings, field = Settings.from_json(header["settings"]), arrays["field"] / np.float32(255)
        seen = np.unpackbits(arrays["seen"], count=field.size).view(bool).reshape(field.shape)
        grid = Grid(triple(header["grid"]["spacing_mm"]), triple(header["grid"]["origin_lps_mm"]))
        centreline = Centreline(
            **{name: arrays[name] for name in _CENTRELINE_ARRAYS},
            borders_mm=tuple(header["borders_mm"]),
            doubts=tuple(header["doubts"]),
        )
        return Detection(
            _stored_candidates(header, arrays),
            Wall(field, seen, grid, settings.surface.iso_level),
            centreline,
            header["lumen_ml"],
            tuple(header["notes"]),
            settings,
            header["model_name"],
            header["model_fingerprint"],
            {},
        )
