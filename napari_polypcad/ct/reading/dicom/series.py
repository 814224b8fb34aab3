"""Sort listed slices into series, and choose those that are worth searching."""

import math
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from napari_polypcad.ct.reading.dicom.contents import Contents, Kind, Part, Stack, has_positions
from napari_polypcad.ct.reading.dicom.passes import split_passes
from napari_polypcad.ct.reading.geometry import MIN_SLICES, SAME_SLICE_MM, THICK_SLICE_MM
from napari_polypcad.errors import InputError, NoColonScan

_SAME_COSINE = 0.01
_SAME_SPACING_MM = 0.004  # 0.703125 and its rounding to two places
_COVERED_SHARE = 0.5  # of a derived series' length, by its original
_LONGEST_PASS_S = 40.0  # one breath-hold

_IDENTITIES: tuple[Callable[[Stack, str], Hashable], ...] = (
    lambda stack, folder: (stack.study_key, stack.uid or (folder, stack.number)),
    # Some anonymisers and converters make up new UIDs, or even a new series number, for each slice.
    lambda stack, folder: (folder, stack.description),
    lambda stack, folder: (stack.study_key or folder, stack.description),
    lambda stack, folder: folder,
)
"""What may make slices one series. Each is tried on the slices that the one before left in stacks too short."""


@dataclass(frozen=True)
class Series:
    """The files of one stack of parallel CT slices."""

    stack: Stack
    description: str
    files: tuple[str, ...]
    """Names relative to the folder or zip, with forward slashes."""
    folder: str
    """The innermost folder that holds them all."""
    frames: int
    step_mm: float
    """The median distance between slices."""
    z_range_mm: tuple[float, float]
    started_s: float | None
    """The time of day at which its first slice was acquired."""
    chosen_frames: frozenset[tuple[str, int]] = frozenset()
    """By file and index, if the files hold other passes too."""
    unreadable: int = 0
    """Damaged files that may have belonged to it."""
    passed_over: tuple[str, ...] = ()
    """The descriptions of the series that were made from it."""

    @property
    def uid(self) -> str:
        return self.stack.uid

    def is_other_pass_than(self, other: "Series") -> bool:
        """Whether the headers show that these are two scans, and not two reconstructions of one."""
        if self.started_s is not None and other.started_s is not None and self.uid != other.uid:
            return abs(self.started_s - other.started_s) > _LONGEST_PASS_S
        return self.uid == other.uid != "" and self.description != other.description


def _are_close(one: tuple[float, ...], other: tuple[float, ...], tolerance: float) -> bool:
    return len(one) == len(other) and all(abs(a - b) <= tolerance for a, b in zip(one, other, strict=True))


def _grouped(parts: Iterable[Part], identity: Callable[[Stack, str], Hashable]) -> list[list[Part]]:
    """Geometry is compared within a tolerance: rounding would split values that lie on either side of a step."""
    by_identity: dict[Hashable, list[list[Part]]] = defaultdict(list)
    for part in parts:
        own = part.stack
        key = own.patient_key, own.position, own.shape, own.kind == Kind.PROJECTION, identity(own, part.folder)
        for group in by_identity[key]:
            first = group[0].stack
            is_parallel = _are_close(first.cosines, own.cosines, _SAME_COSINE)
            if is_parallel and _are_close(first.spacing_mm, own.spacing_mm, _SAME_SPACING_MM):
                group.append(part)
                break
        else:
            by_identity[key].append([part])
    return [group for groups in by_identity.values() for group in groups]


def _stacks(parts: list[Part]) -> Iterator[list[Part]]:
    """The parts of each series, and at last those of the stacks that stay too short."""
    short: list[list[Part]] = [parts]
    for identity in _IDENTITIES:
        groups, short = _grouped((part for group in short for part in group), identity), []
        for group in groups:
            if sum(len(part.names) for part in group) >= MIN_SLICES:
                yield group
            else:
                short.append(group)
    yield from short


def _z_range_mm(stack: Stack, positions_lps_mm: np.ndarray) -> tuple[float, float]:
    """How far the slices reach towards the feet and the head, in whichever plane they lie."""
    low, high = float(positions_lps_mm[:, 2].min()), float(positions_lps_mm[:, 2].max())
    if stack.cosines and stack.spacing_mm:
        for cosine, size, step in zip((stack.cosines[5], stack.cosines[2]), stack.shape, stack.spacing_mm, strict=True):
            low, high = low + min(cosine * size * step, 0), high + max(cosine * size * step, 0)
    return low, high


def _seconds(hhmmss: float) -> float | None:
    return hhmmss // 10_000 * 3600 + hhmmss // 100 % 100 * 60 + hhmmss % 100 if hhmmss > 0 else None


def _heights(images: np.ndarray, stack: Stack) -> np.ndarray:
    """Along the normal, in mm. Slices that have no positions are only counted; their spacing will have to be stated."""
    heights = images["position_lps_mm"] @ stack.normal
    if has_positions(images["position_lps_mm"]):
        return heights
    return images["instance"] if np.ptp(images["instance"]) else np.arange(len(images), dtype=float)


def _series_of(parts: list[Part]) -> Iterator[Series]:
    """One for each pass, without the copies of a file."""
    images = np.concatenate([part.images for part in parts]) if len(parts) > 1 else parts[0].images
    names = [part.folder + name for part in parts for name in part.names]
    owners = np.repeat(np.arange(len(parts)), [len(part.names) for part in parts])
    folders = np.unique([part.folder for part in parts], return_inverse=True)[1][owners]
    heights = _heights(images, parts[0].stack)
    placed = np.flatnonzero(np.isfinite(heights))
    identities = heights[placed] + 1j * images["checksum"][placed]  # pairs of numbers, in a form that sorts quickly
    kept = np.sort(placed[np.unique(identities, return_index=True)[1]])
    passes = split_passes(images[kept], heights[kept], folders[kept])
    for number, own in enumerate((kept[indices] for indices in passes), 1):
        stack, rows = parts[owners[own[0]]].stack, own.tolist()
        gaps = np.diff(np.sort(heights[own]))
        gaps = np.sort(gaps[gaps >= SAME_SLICE_MM])
        shares_files = len(own) < len(images) and images["frame"].any()
        yield Series(
            stack=stack,
            description=stack.description + (f" pass {number}" if len(passes) > 1 else ""),
            files=tuple(dict.fromkeys([names[row] for row in rows])),
            folder=posixpath.commonpath([parts[owner].folder.lstrip("/") for owner in set(owners[own].tolist())]),
            frames=len(gaps) + 1,
            step_mm=float(gaps[len(gaps) // 2]) if len(gaps) else math.inf,
            z_range_mm=_z_range_mm(stack, images["position_lps_mm"][own]),
            started_s=_seconds(float(images["time"][own].min())),
            chosen_frames=frozenset((names[row], int(images["frame"][row])) for row in rows if shares_files),
            unreadable=len(images) - len(placed),
        )


def _pattern(name: str) -> str:
    return re.sub(r"\d+", "#", name)


def _counting_damage(found: list[Series], contents: Contents) -> list[Series]:
    """A damaged file counts against the series beside it, or that is spread around it. So does an empty namesake."""
    suspects = defaultdict(list)
    for name in (*contents.damaged, *contents.stubs):
        suspects[posixpath.dirname(name)].append(name)
    damaged, with_slices = set(contents.damaged), {part.folder.rstrip("/") for part in contents.parts}
    counted = []
    for series in found:
        folders = {posixpath.dirname(name) for name in series.files}
        if len(folders) > 1:
            folders |= {each for each in suspects if each not in with_slices and each.startswith(series.folder)}
        beside = [name for folder in folders for name in suspects.get(folder, ())]
        patterns = {_pattern(name) for name in series.files} if beside else set()
        lost = sum(name in damaged or name.lower().endswith(".dcm") or _pattern(name) in patterns for name in beside)
        counted.append(replace(series, unreadable=series.unreadable + lost))
    return counted


def _is_made_from(series: Series, source: Series) -> bool:
    """Whether `source` shows the same part of the patient in the same position, and shows it better."""
    if source.stack.kind >= series.stack.kind or series.stack.position not in (source.stack.position, None):
        return False
    if series.stack.kind < Kind.PROJECTION and source.step_mm > max(series.step_mm, THICK_SLICE_MM):
        return False
    (low, high), (source_low, source_high) = series.z_range_mm, source.z_range_mm
    return min(high, source_high) - max(low, source_low) >= _COVERED_SHARE * (high - low)


def originals(found: list[Series]) -> list[Series]:
    """Without projections, and without the derived series whose original is there too."""
    studies = defaultdict(list)
    for number, series in enumerate(found):
        studies[series.stack.study_key or series.folder].append(number)
    kept = {number: series for number, series in enumerate(found) if series.stack.kind != Kind.PROJECTION}
    for numbers in studies.values():
        derived = [number for number in numbers if found[number].stack.kind != Kind.ORIGINAL]
        for number in sorted(derived, key=lambda number: found[number].stack.kind):
            source = next((n for n in numbers if n in kept and _is_made_from(found[number], found[n])), None)
            if source is not None:
                kept.pop(number, None)
                kept[source] = replace(kept[source], passed_over=(*kept[source].passed_over, found[number].description))
    return list(kept.values())


def all_series(contents: Contents) -> list[Series]:
    """Every stack among the listed files, however short and of whatever kind, in the order of their files."""
    found = [series for parts in _stacks(contents.parts) for series in _series_of(parts)]
    found.sort(key=lambda series: series.files[0])
    return _counting_damage(found, contents) if contents.damaged or contents.stubs else found


def damaged_folders(contents: Contents) -> list[str]:
    """Those with enough damaged files for a scan, and too few sound slices for one."""
    counts: dict[str, int] = defaultdict(int)
    for name in contents.damaged:
        counts[posixpath.dirname(name)] += 1
    sound: dict[str, int] = defaultdict(int)
    for part in contents.parts:
        sound[part.folder.rstrip("/")] += len(part.names)
    return [folder for folder, count in counts.items() if count >= MIN_SLICES > sound[folder]]


def why_no_scan(every: list[Series], contents: Contents) -> InputError:
    """The error for files among which no series is worth searching."""
    if contents.damaged:
        return InputError("The DICOM files here are damaged or cannot be read.")
    longest = max((series.frames for series in every), default=0)
    if longest >= MIN_SLICES:
        return NoColonScan("The series is a projection, such as a MIP, and cannot be searched; use the thin slices.")
    if longest:
        return NoColonScan(f"The longest CT series here has {longest} slice(s), too few to hold a colon.")
    if contents.modalities:
        return NoColonScan(f"The DICOM files here are {', '.join(sorted(set(contents.modalities)))}, not CT.")
    return NoColonScan("There is no CT scan here: expected DICOM, NIfTI, NRRD or MHA.")
