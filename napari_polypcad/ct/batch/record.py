"""A detection as the JSON object that `polypcad detect --json` prints."""

from typing import Any

from napari_polypcad.ct.colon.segments import segment_at
from napari_polypcad.ct.pipeline import Detection
from napari_polypcad.ct.reading import ScanSource


def detection_record(source: ScanSource, detection: Detection, read_seconds: float) -> dict[str, Any]:
    centreline = detection.centreline
    distances = [centreline.distance_of_lesion(c.centre_lps_mm, c.axis_lps, c.size_mm) for c in detection.candidates]
    return {
        "scan": str(source.path),
        **(
            {"folder": str(source.location), "series": source.description, "series_uid": source.series.uid}
            if source.series
            else {}
        ),
        "notes": list(detection.notes),
        "lumen_ml": round(detection.lumen_ml, 1),
        "centreline_mm": centreline.length_mm,
        "model": detection.model_name,
        "seconds": {stage: round(value, 2) for stage, value in {"read": read_seconds, **detection.seconds}.items()},
        "candidates": [
            {
                "rank": rank,
                "centre_lps_mm": [round(value, 2) for value in candidate.centre_lps_mm],
                "size_mm": round(candidate.size_mm, 1),
                "score": round(candidate.score, 4),
                "flagged": detection.is_flagged(candidate),
                "kind": candidate.kind,
                "segment": segment_at(centreline.borders_mm, distance_mm),
                "distance_mm": distance_mm,
            }
            for rank, (candidate, distance_mm) in enumerate(zip(detection.candidates, distances, strict=True), 1)
        ],
    }
