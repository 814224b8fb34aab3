"""A reader, or the detector, against a table of true polyps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from napari_polypcad.ct.learning.cases import is_on
from napari_polypcad.ct.reporting.categories import REPORTED_FROM_MM, whole_mm
from napari_polypcad.ct.review.lesions import Sighting
from napari_polypcad.ct.truth import KnownLesion

TruePolyps = Mapping[str, Sequence[KnownLesion]]
"""By scan key. A scan that is absent is not in the table; one with no polyps is known to have none."""


def _is_on(sighting: Sighting, polyp: KnownLesion) -> bool:
    return bool(is_on([polyp], sighting.row.centre_lps_mm[None])[0])


@dataclass
class Accuracy:
    """A table lists a polyp once for each scan that shows it, so that is how polyps are counted here."""

    scans: int = 0
    polyps: int = 0
    found: int = 0
    polyps_from_6_mm: int = 0
    found_from_6_mm: int = 0
    false_positives: int = 0

    def add(self, true_polyps: TruePolyps, called: Sequence[Sequence[Sighting]]) -> None:
        """Count one study. `called` holds the sightings of each lesion that was called a polyp."""
        on_a_polyp = set()
        for key, polyps in true_polyps.items():
            self.scans += 1
            for polyp in polyps:
                hits = {
                    number
                    for number, sightings in enumerate(called)
                    if any(each.position.key == key and _is_on(each, polyp) for each in sightings)
                }
                on_a_polyp |= hits
                self.polyps += 1
                self.found += bool(hits)
                if polyp.size_mm and whole_mm(polyp.size_mm) >= REPORTED_FROM_MM:
                    self.polyps_from_6_mm += 1
                    self.found_from_6_mm += bool(hits)
        for number, sightings in enumerate(called):
            if number not in on_a_polyp:
                self.false_positives += sum(each.position.key in true_polyps for each in sightings)
