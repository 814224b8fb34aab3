"""CSV as spreadsheets and people write it, and as spreadsheets can safely open it."""

import csv
import io
import itertools
import locale
import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path

import charset_normalizer

from napari_polypcad.errors import InputError
from napari_polypcad.storage.files import replacing

_FORMULA = re.compile(r"'*\s*[=+\-@]|'*[\t\r]")
_GROUPED_THOUSANDS = re.compile(r"-?\d{1,3}(?P<separator>[,.' ])\d{3}(?!(?P=separator))[,.]\d+")
"""Only with decimals after it: `1,234` alone is taken for a decimal comma."""
_LINES_ABOVE_HEADER = 30


def _column(title: str) -> str:
    """`Size (mm)` is `size_mm`."""
    return "_".join(re.findall(r"[^\W_]+", title.lower()))


def _unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell.strip()


def read_table(path: Path, required: Sequence[str]) -> list[dict[str, str]]:
    """The rows beneath the first line that names all `required` columns, keyed by lower-case column name."""
    try:
        text = charset_normalizer.from_path(
            path, cp_isolation=["utf_8", "utf_16", locale.getencoding(), "cp1252"]
        ).best()
    except OSError as error:
        raise InputError(f"{path.name} cannot be read: {error.strerror}.") from error
    if text is None:
        raise InputError(f"{path.name} is no text table; save it as CSV in UTF-8.")
    lines = io.StringIO(str(text), newline="").readlines()
    for first in range(min(len(lines), _LINES_ABOVE_HEADER)):
        for delimiter in ",;\t":
            rows = csv.reader(lines[first:], delimiter=delimiter, skipinitialspace=True)
            try:
                header = [_column(title) for title in next(rows)]
                if set(required) <= set(header):
                    return [_record(path, header, row) for row in rows if any(map(str.strip, row))]
            except csv.Error as error:
                raise InputError(f"{path.name} is no valid CSV: {error}.") from error
    raise InputError(f"{path.name} has no header line with the columns {', '.join(required)}.")


def _record(path: Path, header: list[str], row: list[str]) -> dict[str, str]:
    if any(map(str.strip, row[len(header) :])):
        raise InputError(
            f"A row of {path.name} has more cells than the header; decimal commas need quotes or semicolons."
        )
    return dict(zip(header, [*map(_unguarded, row), *[""] * len(header)], strict=False))


def number(row: dict[str, str], column: str) -> float:
    """A cell with a decimal point or comma, perhaps with grouped thousands or the unit that ends the column's name."""
    text = unicodedata.normalize("NFKC", row[column]).replace("−", "-")
    text = text.removesuffix(column.rpartition("_")[2]).strip() if "_" in column else text
    if grouped := _GROUPED_THOUSANDS.fullmatch(text):
        text = text.replace(grouped["separator"], "")
    try:
        value = float(text.replace(",", "."))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise InputError(f"The column {column} holds '{row[column]}' where a number is needed.")
    return value


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe, which `read_table` removes."""
    # A file name that is not UTF-8 is written with escapes.
    with (
        replacing(path) as scratch,
        scratch.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as stream,
    ):
        # Quoted text also stays in one cell where the spreadsheet splits at semicolons.
        writer = csv.writer(stream, quoting=csv.QUOTE_NONNUMERIC)
        for row in itertools.chain([header], rows):
            writer.writerow(f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in row)
