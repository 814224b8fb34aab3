"""A detection as the JSON object that `polypcad detect --json` prints."""

from typing import Any

from napari_polypcad.ct.model.ranking import Candidate
from napari_polypcad.ct.pipeline import Detection
from napari_polypcad.ct.reading import ScanSource


def _candidate_record(detection: Detection, candidate: Candidate, rank: int) -> dict[str, Any]:
    location = detection.centreline.locate(candidate.centre_lps_mm, candidate.axis_lps, candidate.size_mm)
    return {
        "rank": rank,
        "centre_lps_mm": [round(value, 2) for value in candidate.centre_lps_mm],
        "size_mm": round(candidate.size_mm, 1),
        "score": round(candidate.score, 4),
        "flagged": detection.is_flagged(candidate),
        "kind": candidate.kind,
        "segment": location.segment,
        "distance_mm": location.distance_mm,
    }


def detection_record(source: ScanSource, detection: Detection, read_seconds: float) -> dict[str, Any]:
    record: dict[str, Any] = {"scan": str(source.path)}
    if source.series:
        record |= {"folder": str(source.location), "series": source.description, "series_uid": source.series.uid}
    return record | {
        "notes": list(detection.notes),
        "lumen_ml": round(detection.lumen_ml, 1),
        "centreline_mm": detection.centreline.length_mm,
        "model": detection.model_name,
        "seconds": {stage: round(value, 2) for stage, value in {"read": read_seconds, **detection.seconds}.items()},
        "candidates": [_candidate_record(detection, each, rank) for rank, each in enumerate(detection.candidates, 1)],
    }
