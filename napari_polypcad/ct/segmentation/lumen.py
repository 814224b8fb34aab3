"""Segmentation: find the colon's lumen in a working volume."""

from dataclasses import dataclass, replace

import numpy as np

from napari_polypcad.ct.scan import Grid, Triple
from napari_polypcad.ct.segmentation.choosing import COLON, Group, choose_colon
from napari_polypcad.ct.segmentation.contents import classify_contents
from napari_polypcad.ct.segmentation.field import SATURATION, lumen_field
from napari_polypcad.ct.segmentation.materials import Materials, fit_materials, gas_rim
from napari_polypcad.ct.segmentation.pockets import YOUR_CHOICE, GasMap, Pocket, label_near, map_gas
from napari_polypcad.ct.segmentation.regions import LUNG, Region, Regions, find_regions
from napari_polypcad.ct.segmentation.volume import Volume
from napari_polypcad.errors import InputError, NoColonScan
from napari_polypcad.progress import Progress, silent

HALF_HEIGHT = 0.5 / SATURATION
"""The field's value midway between tissue and what is next to it: where sizes are measured."""
_STAGE = "Segmenting"
_CHOICE_REACH_MM = 2
_DOUBTFUL_LUNG_WALLED_SHARE = 0.7
"""Lung with more wall than this is shown to the reader, in case it is colon."""

_INSUFFLATED_ML_PER_MM, _INSUFFLATED_ML = 1.5, 600
"""Gas for each mm of scan, and in all. Whole colonographies hold 4 to 5 ml/mm; the ordinary abdomen holds 0.7."""
_ABDOMEN_MM = 150
"""A shorter scan without lung may be any part of a colonography, so its gas decides nothing."""
_CLEAN_WALLED_SHARE = 0.92
"""Prepared colons have 0.95 or more. Faeces, whose gas has no wall, leave 0.8 to 0.9."""
_ONE_PIECE_ML, _ONE_PIECE_SHARE, _PELVIS_SHARE = 100, 0.5, 1 / 3
"""Gas that an obstruction holds back lies mostly in one clean piece, which starts in the lowest part of the scan."""
_HEAD_GAS_ML, _HEAD_BONE_HU, _HEAD_BONE_SHARE = 100, 900, 0.05

_POORLY_DISTENDED_ML = 500
_UNTAGGED_NOTE_MM2 = 1000
_LEFT_OUT_NOTE_ML = 50


@dataclass(frozen=True)
class LumenSettings:
    fluid_hu: float = 0.0
    """The HU of tagged fluid; 0 measures it in the scan."""
    included_lps_mm: tuple[Triple, ...] = ()
    """Places in pockets of gas that the reader wants searched. They belong to one scan."""
    excluded_lps_mm: tuple[Triple, ...] = ()

    def choosing(self, pocket: Pocket, *, searched: bool) -> "LumenSettings":
        """These settings with the reader's choice for one pocket, in place of any earlier one."""
        place = pocket.place_lps_mm
        included = tuple(other for other in self.included_lps_mm if other != place)
        excluded = tuple(other for other in self.excluded_lps_mm if other != place)
        if searched:
            return replace(self, included_lps_mm=(*included, place), excluded_lps_mm=excluded)
        return replace(self, included_lps_mm=included, excluded_lps_mm=(*excluded, place))

    def without_choices(self) -> "LumenSettings":
        """What carries over to another scan."""
        return replace(self, included_lps_mm=(), excluded_lps_mm=())


@dataclass(frozen=True, eq=False)
class Lumen:
    """Arrays cropped to the colon. Across a cut they repeat the last imaged values, so that no wall appears."""

    field: np.ndarray
    """float32: 1 in the lumen and 0 in tissue."""
    hu: np.ndarray
    seen: np.ndarray
    """Whether each voxel was imaged."""
    grid: Grid
    materials: Materials
    volume_ml: float
    notes: tuple[str, ...]
    middle_lps_mm: Triple
    """Of the body."""
    gas: GasMap | None = None
    is_colonography: bool = True
    """False if the colon was not insufflated. The first note then says so."""
    is_oriented: bool = True
    """False if the file does not say which side and end of the patient is which."""


def _is_colonography(colon: list[Group], regions: Regions, volume: Volume) -> bool:
    gas_ml = sum(group.gas_ml for group in colon)
    members = [member for group in colon for member in group.members]
    is_clean = sum(member.walled_share * member.gas_ml for member in members) > _CLEAN_WALLED_SHARE * gas_ml
    needed_ml = min(_INSUFFLATED_ML_PER_MM * volume.length_mm, _INSUFFLATED_ML)
    if gas_ml >= (needed_ml if is_clean else 2 * needed_ml):
        return True
    has_lung = any(member.kind == LUNG and member.core for member in regions.members)
    if volume.length_mm < _ABDOMEN_MM and not has_lung:
        return bool(is_clean)
    largest = max(colon, key=lambda group: group.gas_ml)
    is_one_piece = largest.gas_ml > max(_ONE_PIECE_ML, _ONE_PIECE_SHARE * gas_ml)
    return bool(is_clean and is_one_piece and largest.points[:, 0].min() < _PELVIS_SHARE * len(volume.hu))


def _notes(
    searched: list[Region], left_out: list[Region], materials: Materials, is_colonography: bool
) -> tuple[str, ...]:
    gas_ml = sum(region.gas_ml for region in searched)
    left_out_ml = sum(region.gas_ml for region in left_out)
    notes = []
    if not is_colonography:
        notes.append(
            f"This scan is no CT colonography: it shows no cleansed, insufflated colon, only {gas_ml:.0f} ml of gas. "
            "Its marks cannot be relied on, and a lack of marks excludes nothing."
        )
    elif gas_ml < _POORLY_DISTENDED_ML:
        notes.append(
            f"Only {gas_ml:.0f} ml of gas was found: the colon is poorly distended or partly imaged, "
            "so a lack of marks does not exclude polyps."
        )
    if any(region.is_cut for region in searched):
        notes.append("The colon runs past what was imaged; only the imaged part was searched.")
    if len(materials.untagged_lps_mm) > _UNTAGGED_NOTE_MM2:
        notes.append("Fluid is untagged or too faintly tagged in places; the wall beneath it was not searched.")
    if left_out_ml > _LEFT_OUT_NOTE_ML:
        notes.append(f"{left_out_ml:.0f} ml of gas was left out as stomach or small bowel, and not searched.")
    return tuple(notes)


def _with_choices(
    organs: dict[int, str], regions: Regions, settings: LumenSettings, grid: Grid
) -> tuple[np.ndarray, dict[int, str]]:
    """Whether each label is searched, and why, once the reader has had a say."""
    reasons = organs | {
        member.label: LUNG
        for member in regions.members
        if member.kind == LUNG and member.walled_share > _DOUBTFUL_LUNG_WALLED_SHARE
    }
    is_searched = np.zeros(np.iinfo(regions.labels.dtype).max + 1, bool)
    is_searched[[label for label, organ in organs.items() if organ == COLON]] = True
    for places, wanted in ((settings.excluded_lps_mm, False), (settings.included_lps_mm, True)):
        for place in places:
            label = label_near(regions.labels, grid.to_index(place), _CHOICE_REACH_MM)
            if label in reasons and is_searched[label] != wanted:
                is_searched[label], reasons[label] = wanted, YOUR_CHOICE
    return is_searched, reasons


def _refuse_a_head(colon: list[Group], volume: Volume) -> None:
    if sum(group.gas_ml for group in colon) < _HEAD_GAS_ML:
        bone_share = np.mean(volume.body_sample(4) > _HEAD_BONE_HU)
        if bone_share > _HEAD_BONE_SHARE:
            raise NoColonScan("No colon was found: the gas in this scan lies among bone, as in a head.")


def segment(volume: Volume, settings: LumenSettings = LumenSettings(), progress: Progress = silent) -> Lumen:
    """Find the colon's lumen: its gas and tagged fluid, however narrow or broken.

    Parameters
    ----------
    volume : Volume
        From `working_volume`.
    settings : LumenSettings, optional
    progress : callable, optional
        Called with a stage's name and the share done.

    Returns
    -------
    Lumen
        On a 1 mm grid cropped to the colon.

    Raises
    ------
    NoColonScan
        If the scan shows no bowel with gas in it.

    References
    ----------
    Fiori, Musé and Sapiro, "A Complete System for Candidate Polyps Detection in Virtual Colonoscopy", section II-A.
    """
    progress(_STAGE, 0.2)
    edge = gas_rim(volume)
    materials = fit_materials(volume, edge, fluid_hu=settings.fluid_hu or None)
    contents = classify_contents(volume, materials, edge)
    progress(_STAGE, 0.4)
    regions = find_regions(volume, contents, materials, edge)
    organs, colon = choose_colon(regions)
    _refuse_a_head(colon, volume)
    is_searched, reasons = _with_choices(organs, regions, settings, volume.grid)
    searched = [region for region in regions.members if is_searched[region.label]]
    left_out = [region for region in regions.members if region.label in organs and not is_searched[region.label]]
    if not any(region.core for region in searched):
        raise InputError("All of the colon has been excluded; include a part of it again.")

    progress(_STAGE, 0.7)
    rim = regions.indices(np.concatenate([region.rim for region in searched]))
    field, hu, seen, corner = lumen_field(volume, contents, materials, regions.labels, is_searched, rim)
    levels = np.rint(volume.grid.to_index(materials.untagged_lps_mm)).astype(int)
    in_colon = is_searched[regions.labels[tuple(levels.T)]]
    materials = replace(materials, untagged_lps_mm=materials.untagged_lps_mm[in_colon])
    gas = map_gas(regions, reasons, is_searched, volume.grid)
    is_colonography = _is_colonography(colon, regions, volume)
    return Lumen(
        field=field,
        hu=hu,
        seen=seen,
        grid=volume.grid.shifted(corner),
        materials=materials,
        volume_ml=float(sum(region.ml for region in searched)),
        notes=_notes(searched, left_out, materials, is_colonography),
        middle_lps_mm=volume.middle_lps_mm,
        gas=gas,
        is_colonography=is_colonography,
        is_oriented=volume.is_oriented,
    )
