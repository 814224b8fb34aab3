"""A report's blocks as a PDF, set by Typst, which shapes every script and falls back from font to font.

The system's own fonts serve the scripts that ours lack.
"""

import itertools
import json
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import typst

from napari_polypcad.documents.fonts import FAMILIES, font_folders
from napari_polypcad.documents.pages import Block, Box, Bullets, Facts, Heading, Picture, Table
from napari_polypcad.storage.files import replacing

# The blocks arrive as JSON strings, which Typst never reads as markup.
_TEMPLATE = """
#let report = json("report.json")
#let rule = 0.4pt + luma(190)
#set document(title: report.title)
#set text(font: report.fonts, size: 9pt, ligatures: false)
#set page(paper: "a4", margin: (x: 17mm, top: 16mm, bottom: 20mm), footer: context {
  set text(7.5pt, luma(80))
  let number = counter(page).display((this, last) => [Page #this of #last], both: true)
  grid(columns: (1fr, auto), gutter: 1em, report.footer, number)
})
// Long file names and numbers may break anywhere.
#show regex("[!-~]{32,}"): word => word.text.clusters().map(box).join()
#show heading: set text(11pt)
#show heading: set block(above: 1.3em, below: 0.7em)

#text(15pt, weight: "bold", report.title)

#let shown(part) = {
  if part.kind == "heading" {
    heading(part.text)
  } else if part.kind == "table" {
    set text(8pt)
    table(
      columns: part.header.len(), stroke: (bottom: rule, rest: none), inset: (left: 0pt, right: 11pt, y: 3.5pt),
      table.header(..part.header.map(strong)), ..part.cells,
    )
  } else if part.kind == "facts" {
    let cells = part.pairs.map(((label, value)) => (strong(label), value)).flatten()
    grid(columns: (auto, 1fr), column-gutter: 1.5em, row-gutter: 0.6em, ..cells)
  } else if part.kind == "bullets" {
    list(..part.items)
  } else if part.kind == "box" {
    block(width: 100%, inset: 9pt, fill: luma(244), stroke: (left: 3pt + luma(70), rest: rule), {
      set par(spacing: 0.9em)
      par(text(10.5pt, weight: "bold", part.headline))
      for line in part.lines { par(line) }
    })
  } else if part.kind == "pictures" {
    let cells = part.pictures.map(picture => block(breakable: false, {
      block(below: 3pt, image(picture.file, width: 100%))
      text(7.5pt, picture.caption)
    }))
    grid(columns: (1fr,) * part.columns, gutter: 5pt, ..cells)
  } else {
    par(part.text)
  }
}

// A section that is shorter than half a page is not split.
#for section in report.sections {
  let body = section.map(shown).join()
  layout(page => {
    let is_long = measure(body, width: page.width).height > page.height / 2
    block(body, width: 100%, breakable: is_long, above: 1.5em)
  })
}
"""
_FEWEST_COLUMNS, _MOST_COLUMNS = 3, 4


def _part(block: Block) -> dict[str, Any]:
    match block:
        case Heading(text):
            return {"kind": "heading", "text": text}
        case Table(header, rows):
            return {"kind": "table", "header": list(header), "cells": [str(cell) for row in rows for cell in row]}
        case Facts(pairs):
            return {"kind": "facts", "pairs": list(pairs)}
        case Bullets(items):
            return {"kind": "bullets", "items": list(items)}
        case Box(headline, lines):
            return {"kind": "box", "headline": headline, "lines": list(lines)}
        case _:
            return {"kind": "paragraph", "text": block}


def _parts(blocks: Sequence[Block], folder: Path) -> Iterator[dict[str, Any]]:
    """Pictures that follow each other share rows. Their files are written into `folder`."""
    names = (f"{number}.png" for number in itertools.count())
    for are_pictures, group in itertools.groupby(blocks, lambda block: isinstance(block, Picture)):
        if not are_pictures:
            yield from map(_part, group)
            continue
        pictures = []
        for picture in group:
            assert isinstance(picture, Picture)
            (folder / (name := next(names))).write_bytes(picture.png)
            pictures.append({"file": name, "caption": picture.caption})
        columns = min(max(len(pictures), _FEWEST_COLUMNS), _MOST_COLUMNS)
        yield {"kind": "pictures", "pictures": pictures, "columns": columns}


def _sections(parts: Iterator[dict[str, Any]]) -> list[list[dict[str, Any]]]:
    """Each but the first starts with a heading."""
    sections: list[list[dict[str, Any]]] = []
    for part in parts:
        if part["kind"] == "heading" or not sections:
            sections.append([])
        sections[-1].append(part)
    return sections


def pdf_bytes(title: str, blocks: Sequence[Block], *, footer: str = "") -> bytes:
    """The blocks on A4 pages, each with `footer` and its page number."""
    with tempfile.TemporaryDirectory(prefix="polypcad-") as name:
        folder = Path(name)
        report = {"title": title, "footer": footer, "fonts": FAMILIES, "sections": _sections(_parts(blocks, folder))}
        # A file name that is not UTF-8 holds lone surrogates.
        (folder / "report.json").write_text(json.dumps(report, ensure_ascii=False), "utf-8", errors="replace")
        (folder / "report.typ").write_text(_TEMPLATE, "utf-8")
        return typst.compile(str(folder / "report.typ"), font_paths=font_folders(folder))


def write_pdf(path: Path, title: str, blocks: Sequence[Block], *, footer: str = "") -> None:
    """Write `pdf_bytes` to `path`."""
    with replacing(path) as scratch:
        scratch.write_bytes(pdf_bytes(title, blocks, footer=footer))
