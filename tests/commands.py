"""Running commands as users do."""

import json

from typer.testing import CliRunner

from napari_polypcad.cli import app
from tests.scans import save_nifti, small_colon

MANY = tuple(("sessile", size) for size in (9.0, 8.0, 8.0, 7.0, 7.0, 7.0, 6.5, 6.5, 6.5, 6.5))


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False, env={"POLYPCAD_TRACEBACK": "1"})


def records(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def save_cohort(folder):
    for seed in range(2):
        save_nifti(folder / f"patient {seed}" / "supine.nii", small_colon(seed, MANY)[0])
    return folder
