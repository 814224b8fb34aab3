"""Results as JSON objects and as table rows."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import astuple, dataclass, fields
from pathlib import Path
from typing import Any

from napari_polypcad.endoscopy.analysis import Analysis, Box
from napari_polypcad.endoscopy.classifier import Prediction
from napari_polypcad.endoscopy.clips import Clip
from napari_polypcad.endoscopy.video.search import ClipAnalysis
from napari_polypcad.storage.tables import write_table

BRIEF = "Seen too briefly for a class."
DOUBTFUL = "Doubtful: it may be no polyp, and gets no class."
NOT_SEARCHED = "Not searched yet."


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(value, 4)


def _polyp(box: Box, prediction: Prediction | None, confidence: float | None, **more: Any) -> dict[str, Any]:
    label, p = (prediction.label, prediction.p_neoplastic) if prediction else (None, None)
    return {"box": list(box), "p_neoplastic": _rounded(p), "label": label, "confidence": _rounded(confidence), **more}


def frame_record(name: str, analysis: Analysis) -> dict[str, Any]:
    polyps = []
    for polyp in analysis.polyps:
        reasons = {name: round(effect, 3) for name, effect in polyp.prediction.reasons} if polyp.prediction else {}
        baseline = round(polyp.prediction.baseline, 3) if polyp.prediction else None
        more = {"doubtful": polyp.doubtful, "outline": polyp.outline, "reasons": reasons, "baseline": baseline}
        polyps.append(_polyp(polyp.box, polyp.prediction, polyp.confidence, **more))
    return {"frame": name, "notes": list(analysis.notes), "polyps": polyps}


def clip_records(clip: Clip, analysis: ClipAnalysis) -> Iterator[dict[str, Any]]:
    """One for each frame that was looked at. The first also carries the notes on the whole clip."""
    polyps = defaultdict(list)
    for track in analysis.tracks:
        for seen in track.sightings:
            more = {"track": track.number, "best_view": seen.index in track.best_views, "brief": track.brief}
            more["doubtful"] = track.doubtful
            polyps[seen.index].append(_polyp(seen.box, track.prediction, seen.confidence, outline="automatic", **more))
    for position, (index, flaw) in enumerate(analysis.flaws.items()):
        notes = [*(analysis.notes if position == 0 else ()), *([f"The frame {flaw.value}."] if flaw else ())]
        place = {"frame": f"{clip.name}#{index}", "index": index, "seconds": round(float(clip.seconds[index]), 3)}
        yield {**place, "notes": notes, "polyps": polyps.pop(index, [])}


@dataclass(frozen=True)
class Row:
    """A polyp of a frame or clip; or, with no `polyp`, a frame or clip that has none."""

    frame: str
    polyp: int | None = None
    label: str | None = None
    p_neoplastic: float | None = None
    reader_label: str | None = None
    outline: str | None = None
    row0: int | None = None
    col0: int | None = None
    row1: int | None = None
    col1: int | None = None
    best_index: int | None = None
    from_s: float | None = None
    to_s: float | None = None
    notes: str = ""
    confidence: float | None = None
    doubtful: bool | None = None

    @property
    def centre(self) -> tuple[int, int]:
        return ((self.row0 or 0) + (self.row1 or 0)) // 2, ((self.col0 or 0) + (self.col1 or 0)) // 2


def _row(name: str, number: int, prediction: Prediction | None, outline: str, box: Box, **more: Any) -> Row:
    label, p = (prediction.label, round(prediction.p_neoplastic, 4)) if prediction else (None, None)
    return Row(name, number, label, p, None, outline, *box, **more)


def frame_rows(name: str, analysis: Analysis) -> list[Row]:
    notes = " ".join(analysis.notes)
    rows = []
    for polyp in analysis.polyps:
        sureness = {"confidence": _rounded(polyp.confidence), "doubtful": polyp.doubtful}
        rows.append(_row(name, polyp.number, polyp.prediction, polyp.outline, polyp.box, notes=notes, **sureness))
    return rows or [Row(name, notes=notes)]


def clip_rows(name: str, analysis: ClipAnalysis) -> list[Row]:
    rows = []
    for track in analysis.tracks:
        best = next(seen for seen in track.sightings if seen.index == track.best_views[0])
        span = {"from_s": round(track.sightings[0].seconds, 2), "to_s": round(track.sightings[-1].seconds, 2)}
        own_notes = [BRIEF] if track.brief else [DOUBTFUL] if track.doubtful else []
        more = {"best_index": best.index, "confidence": _rounded(best.confidence), "doubtful": track.doubtful, **span}
        notes = " ".join([*own_notes, *analysis.notes])
        rows.append(_row(name, track.number, track.prediction, "automatic", best.box, notes=notes, **more))
    return rows or [Row(name, notes=" ".join(analysis.notes))]


def write_rows(path: Path, rows: Iterable[Row]) -> None:
    write_table(path, [column.name for column in fields(Row)], map(astuple, rows))
