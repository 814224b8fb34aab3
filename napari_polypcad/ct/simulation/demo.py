"""The generated study that `polypcad view` opens: one made-up patient, supine and prone, with the same polyps.

All places here are (z, y, x) in mm within the volume. They were set by eye, to look like an abdomen.
"""

from datetime import date

import numpy as np
from scipy.interpolate import CubicSpline

from napari_polypcad.ct.geometry.raycast import unit
from napari_polypcad.ct.geometry.sampling import blur, regrid, sample_points
from napari_polypcad.ct.scan import Details, Grid, Position, Scan, box_around
from napari_polypcad.ct.simulation.abdomen import COLON_PATH, folded_tube
from napari_polypcad.ct.simulation.planting import correlated_noise
from napari_polypcad.progress import Progress, silent

POLYPS = (
    # Where along COLON_PATH, towards which wall, diameter, height as a share of it, and the stalk's length.
    (18.45, (0, -0.6, -1), 15.0, 1.0, 7.0),
    (13.6, (-1, -0.3, 0.4), 12.0, 0.7, 0.0),
    (5.45, (0.6, -1, 0.3), 8.5, 0.7, 0.0),
    (9.55, (0, -0.5, 1), 7.0, 0.7, 0.0),
    (15.3, (1, -0.5, 0.3), 11.0, 0.28, 0.0),
)
_SHAPE = (400, 250, 360)
_MIDDLE_X = 180
_AIR, _LUNG, _FAT, _URINE, _SOFT, _LIVER, _MARROW, _TAGGED, _BONE = -1000, -850, -100, 10, 45, 62, 190, 600, 750
_NOISE_HU = 14.0
_FLUID_SHARE = 0.16
_FULL = 1000  # the lumen's occupancy is kept as int16, from 0 to this
_DETAILS = Details(
    patient_name="Phantom, Generated", patient_id="DEMO", study_date=date(2025, 1, 1), study_uid="2.25.1"
)


def _ellipsoid(hu: np.ndarray, centre: tuple[float, ...], radii: tuple[float, ...], value: int) -> None:
    box = box_around(centre, np.array(radii), hu.shape)
    z, y, x = ((line - middle) / radius for line, middle, radius in zip(np.ogrid[box], centre, radii, strict=True))
    hu[box][z**2 + y**2 + x**2 < 1] = value


def _cord(hu: np.ndarray, knots: list[tuple[float, ...]], value: int) -> None:
    """A smooth, round cord through (z, y, x, radius) knots."""
    path = np.array(knots, float)
    length = np.linalg.norm(np.diff(path[:, :3], axis=0), axis=1).sum()
    steps = np.linspace(0, len(path) - 1, int(2.5 * length / path[:, 3].mean()) + 2)
    for *centre, radius in CubicSpline(np.arange(len(path)), path)(steps):
        _ellipsoid(hu, tuple(centre), (radius,) * 3, value)


def _trunk() -> np.ndarray:
    """Skin, fat, and a muscle wall, with a slight waist."""
    hu = np.empty(_SHAPE, np.int16)
    y, x = np.abs(np.linspace(-1, 1, _SHAPE[1]))[:, None], np.abs(np.linspace(-1, 1, _SHAPE[2]))
    radius = (y**2.5 + x**2.5) ** (1 / 2.5)
    for z in range(_SHAPE[0]):
        waist = 1 - 0.05 * np.exp(-(((z - 215) / 80) ** 2))
        if z % 2 == 0:
            layer = np.searchsorted(waist * np.array([0.83, 0.885, 0.97, 0.98]), radius)
        hu[z] = np.array([_FAT, _SOFT, _FAT, _SOFT, _AIR])[layer]
    return hu


def _add_paired_parts(hu: np.ndarray, side: int) -> None:
    def across(mm: float) -> float:
        return _MIDDLE_X + side * mm

    _cord(hu, [(110, 208, across(26), 12), (220, 203, across(29), 23), (400, 206, across(27), 19)], _SOFT)  # back
    _cord(hu, [(20, 110, across(72), 15), (130, 140, across(52), 19), (290, 166, across(27), 6)], _SOFT)  # psoas
    _ellipsoid(hu, (50, 178, across(98)), (85, 42, 52), _SOFT)  # buttock
    for radius, value in ((7.5, _BONE), (5.0, _MARROW)):
        for z, reach in zip(range(60, 150, 5), np.linspace(0.62, 1, 18), strict=True):  # iliac wing
            wing = [(z, 196, across(44), radius), (z, 176, across(112 * reach), radius)]
            _cord(hu, [*wing, (z, 176 - 52 * reach, across(140 * reach), radius)], value)
        _ellipsoid(hu, (28, 128, across(92)), (radius + 17,) * 3, value)  # femoral head
    for z in range(290, 440, 27):
        rib = [(z, 192, across(24), 4), (z - 8, 213, across(72), 4.5), (z - 24, 178, across(132), 4.5)]
        _cord(hu, [*rib, (z - 44, 112, across(150), 4.5), (z - 58, 66, across(126), 3.5)], _BONE)
    _ellipsoid(hu, (420, 160, across(68)), (50, 45, 48), _LUNG)
    _ellipsoid(hu, (268 + 8 * side, 168, across(66)), (50, 25, 24), _SOFT - 8)  # kidney
    _ellipsoid(hu, (268 + 8 * side, 160, across(56)), (22, 10, 13), _FAT)


def _body(rng: np.random.Generator) -> np.ndarray:
    hu = _trunk()
    _ellipsoid(hu, (352, 116, 108), (52, 74, 66), _LIVER)
    _ellipsoid(hu, (356, 178, 268), (40, 24, 30), _LIVER - 8)  # spleen
    for side in (-1, 1):
        _add_paired_parts(hu, side)
    _cord(hu, [(150, 138, 186, 8), (280, 142, 190, 10), (400, 144, 192, 12)], _SOFT)  # aorta
    _cord(hu, [(150, 142, 164, 9), (280, 140, 160, 11), (400, 134, 156, 12)], _SOFT - 5)  # vena cava
    _ellipsoid(hu, (42, 100, _MIDDLE_X), (26, 34, 38), _URINE)
    _cord(hu, [(40, 208, _MIDDLE_X, 5), (90, 212, _MIDDLE_X, 10), (128, 188, _MIDDLE_X, 17)], _MARROW + 120)  # sacrum
    for z in range(150, 420, 33):
        _ellipsoid(hu, (z + 16, 172, _MIDDLE_X), (9, 16, 21), _LIVER + 25)  # disc
        _ellipsoid(hu, (z, 196, _MIDDLE_X), (11, 14, 16), _BONE)
        _ellipsoid(hu, (z - 6, 212, _MIDDLE_X), (9, 15, 4), _BONE)
        for rim, value in ((2, _BONE), (0, _MARROW)):
            _cord(hu, [(z - 3, 172, _MIDDLE_X - 4, 14 + rim), (z + 3, 172, _MIDDLE_X + 4, 14 + rim)], value)
    _cord(hu, [(130, 196, _MIDDLE_X, 7), (400, 196, _MIDDLE_X, 8)], _URINE)  # spinal canal
    for start in rng.uniform((160, 70, 130), (260, 115, 245), (12, 3)):  # small bowel
        loop = start + np.cumsum(rng.normal(0, (13, 7, 13), (5, 3)), axis=0)
        _cord(hu, [(*knot, 8.0) for knot in loop], _SOFT - 12)
    _ellipsoid(hu, (345, 92, 200), (30, 26, 34), _SOFT)  # stomach
    _ellipsoid(hu, (345, 86, 200), (22, 15, 26), _AIR)
    return hu


def _carve(lumen: np.ndarray, centre: np.ndarray, axis: np.ndarray, radius: float, half_height: float) -> None:
    """Take a spheroid out of the lumen's occupancy."""
    box = box_around(centre, max(radius, half_height) + 2, lumen.shape)
    offsets = np.moveaxis(np.mgrid[box], 0, -1) - centre
    along = offsets @ axis
    scaled = np.hypot(np.linalg.norm(offsets - along[..., None] * axis, axis=-1) / radius, along / half_height)
    lumen[box] = np.minimum(lumen[box], np.clip(0.5 + (scaled - 1) * min(radius, half_height), 0, 1))


def _add_polyps(lumen: np.ndarray) -> None:
    path, reach = CubicSpline(np.arange(len(COLON_PATH)), COLON_PATH[:, :3]), np.arange(0, 40, 0.25)
    for knot, towards, size, height_share, stalk in POLYPS:
        ahead = unit(path(knot, 1))
        outward = unit(towards - ahead * (ahead @ towards))
        # Of the places near by, the deepest lies between two folds.
        starts = path(knot) + np.arange(-10, 11)[:, None] * ahead
        depths = reach[(sample_points(lumen, starts[:, None] + reach[:, None] * outward) < 0.5).argmax(axis=1)]
        best = np.convolve(depths, np.ones(9), "same").argmax()
        foot, height = starts[best] + depths[best] * outward, size * height_share
        for along in np.arange(0, stalk + size / 2, 1.0) if stalk else ():
            _carve(lumen, foot - along * outward, outward, 2.5, 2.5)
        half_height = min(height, size / 2)
        _carve(lumen, foot - (stalk + height - half_height) * outward, outward, size / 2, half_height)


def _turned_over(volume: np.ndarray) -> np.ndarray:
    """Lying on the belly flattens it, and lets the organs slide."""
    z, y, x = (np.linspace(0, 1, size) for size in volume.shape)
    bent = [z + 0.03 * np.sin(np.pi * z), np.clip(1.07 * y - 0.06, 0, 1), x + 0.012 * np.sin(2 * np.pi * x)]
    return regrid(volume, [line * (size - 1) for line, size in zip(bent, volume.shape, strict=True)])


def _scanned(body: np.ndarray, lumen: np.ndarray, position: Position, rng: np.random.Generator) -> Scan:
    down = 1 if position == "supine" else -1
    filled_from_below = np.cumsum(lumen.sum(axis=(0, 2))[::-down])
    is_fluid = (filled_from_below < _FLUID_SHARE * filled_from_below[-1])[::-down]
    content = np.where(is_fluid, _TAGGED, _AIR).astype(np.float32)[:, None]
    hu = body.astype(np.float32)
    for plane, occupancy in zip(hu, lumen, strict=True):
        plane += occupancy * (content - plane) / _FULL
    hu = blur(hu, 0.6)
    hu += _NOISE_HU * correlated_noise(hu.shape, rng)
    return Scan(
        np.rint(hu).astype(np.int16),
        Grid((1.0, 1.0, 1.0), (-_SHAPE[2] / 2, -_SHAPE[1] / 2, -_SHAPE[0])),
        tagged_gravity=(0, down, 0),
        patient_key="generated",
        position=position,
        details=_DETAILS,
        study_key="generated",
    )


def demo_study(progress: Progress = silent) -> list[Scan]:
    """The supine and the prone scan, the same on every call."""
    rng = np.random.default_rng(1)
    progress("Generating a colon", 0.0)
    occupancy = folded_tube(COLON_PATH, _SHAPE, rng)
    progress("Generating an abdomen", 0.3)
    body = _body(rng)
    body[blur(occupancy, 1.3) > 0.06] = _SOFT  # the colon's wall, and whatever grows on it
    _add_polyps(occupancy)
    lumen = (_FULL * occupancy).astype(np.int16)
    progress("Scanning it supine", 0.5)
    supine = _scanned(body, lumen, "supine", rng)
    progress("Scanning it prone", 0.75)
    return [supine, _scanned(_turned_over(body), _turned_over(lumen), "prone", rng)]
