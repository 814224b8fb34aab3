"""Reports as a list of blocks, written as one self-contained HTML page. All text is escaped."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from napari_polypcad.storage.files import replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem; color: #1b1f24 }
h2 { margin-top: 2rem; border-bottom: 1px solid #ccd } p, td { white-space: pre-wrap }
table { border-collapse: collapse; margin: .8rem 0; font-variant-numeric: tabular-nums }
th, td { text-align: left; padding: .2rem .9rem .2rem 0; border-bottom: 1px solid #e3e5ea; vertical-align: top }
figure { display: inline-block; margin: .3rem .5rem .3rem 0; max-width: 100%; vertical-align: top }
aside { border: 1px solid #99a; border-left-width: 5px; background: #f3f5f8; padding: .1rem 1rem; margin: 1rem 0 }
dl { display: grid; grid-template-columns: max-content 1fr; gap: .15rem 1.2rem } dt { font-weight: bold }
dd { margin: 0 } dd, li { white-space: pre-wrap } footer { margin-top: 2rem; font-size: 13px; color: #556 }
img { max-width: 100% } figcaption { font-size: 13px; color: #556; width: 0; min-width: 100% }
"""


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[object]]


@dataclass(frozen=True)
class Facts:
    """Labels, each with its value beside it."""

    pairs: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


@dataclass(frozen=True)
class Box:
    """What a hurried reader must not miss: a bold line and some plain ones, in a frame."""

    headline: str
    lines: Sequence[str] = ()


@dataclass(frozen=True)
class Picture:
    png: bytes
    caption: str = ""

    @classmethod
    def of_figure(cls, figure: "Figure", caption: str = "") -> "Picture":
        figure.savefig(stream := io.BytesIO(), format="png", dpi=100, bbox_inches="tight")
        return cls(stream.getvalue(), caption)

    @classmethod
    def of_pixels(cls, rgb: np.ndarray, caption: str = "") -> "Picture":
        Image.fromarray(rgb).save(stream := io.BytesIO(), format="png")
        return cls(stream.getvalue(), caption)


Block = str | Heading | Table | Facts | Bullets | Box | Picture
"""A plain string is a paragraph."""


def _row(tag: str, cells: Sequence[object]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(str(cell))}</{tag}>" for cell in cells) + "</tr>"


def _html(block: Block) -> str:
    match block:
        case Heading(text):
            return f"<h2>{escape(text)}</h2>"
        case Table(header, rows):
            return "<table>" + _row("th", header) + "".join(_row("td", row) for row in rows) + "</table>"
        case Facts(pairs):
            terms = (f"<dt>{escape(label)}</dt><dd>{escape(value)}</dd>" for label, value in pairs)
            return f"<dl>{''.join(terms)}</dl>"
        case Bullets(items):
            return "<ul>" + "".join(f"<li>{escape(item)}</li>" for item in items) + "</ul>"
        case Box(headline, lines):
            return f"<aside><p><strong>{escape(headline)}</strong></p>{''.join(map(_html, lines))}</aside>"
        case Picture(png, caption):
            image = f'<img alt="{escape(caption)}" src="data:image/png;base64,{base64.b64encode(png).decode()}">'
            return f"<figure>{image}<figcaption>{escape(caption)}</figcaption></figure>"
        case _:
            return f"<p>{escape(block)}</p>"


def html_of(blocks: Sequence[Block]) -> str:
    """The blocks alone, without a page around them."""
    return "\n".join(map(_html, blocks))


def write_html(path: Path, title: str, blocks: Sequence[Block], *, footer: str = "") -> None:
    """Write one page that needs no other file and no network. `footer` stands at its end."""
    head = f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{escape(title)}</title><style>{_STYLE}</style>'
    parts = [head, f"<h1>{escape(title)}</h1>", html_of(blocks), f"<footer>{escape(footer)}</footer></html>"]
    with replacing(path) as scratch:
        # A file name that is not UTF-8 holds lone surrogates.
        scratch.write_text("\n".join(parts), "utf-8", errors="replace")
