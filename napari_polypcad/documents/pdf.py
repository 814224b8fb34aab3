"""A report's blocks as a PDF."""

import io
import itertools
from collections.abc import Iterator, Sequence
from html import escape
from pathlib import Path

from reportlab import platypus
from reportlab.lib.pagesizes import A4
from reportlab.lib.styles import ParagraphStyle
from reportlab.pdfbase import pdfmetrics, ttfonts

from napari_polypcad.documents.fonts import font_file
from napari_polypcad.documents.pages import Block, Heading, Picture, Table
from napari_polypcad.storage.files import replacing

_MARGIN = 48
_WIDTH = A4[0] - 2 * _MARGIN - 12
_PICTURES_A_ROW = 4
_BODY = ParagraphStyle("body", fontName="DejaVuSans", fontSize=9, leading=12, spaceAfter=4)
_SMALL = ParagraphStyle("small", _BODY, fontSize=7.5, leading=9.5)
_BOLD = ParagraphStyle("bold", _SMALL, fontName="DejaVuSans-Bold")
_HEADING = ParagraphStyle("heading", _BOLD, fontSize=11.5, leading=15, spaceBefore=12, keepWithNext=True)
_TITLE = ParagraphStyle("title", _BOLD, fontSize=16, leading=22)


def _text(words: object, style: ParagraphStyle) -> platypus.Paragraph:
    return platypus.Paragraph(escape(str(words)).replace("\n", "<br/>"), style)


def _picture_rows(pictures: list[Picture]) -> Iterator[platypus.Flowable]:
    side = _WIDTH / _PICTURES_A_ROW * (1.5 if len(pictures) == 1 else 1)
    for first in range(0, len(pictures), _PICTURES_A_ROW):
        cells = [
            [
                platypus.Image(io.BytesIO(picture.png), side - 4, 2 * side, kind="proportional"),
                _text(picture.caption, _SMALL),
            ]
            for picture in pictures[first : first + _PICTURES_A_ROW]
        ]
        yield platypus.Table([cells], side, hAlign="LEFT", style=[("LEFTPADDING", (0, 0), (-1, -1), 0)])


def _flowables(blocks: Sequence[Block]) -> Iterator[platypus.Flowable]:
    for are_pictures, group in itertools.groupby(blocks, lambda block: isinstance(block, Picture)):
        if are_pictures:
            yield from _picture_rows([block for block in group if isinstance(block, Picture)])
            continue
        for block in group:
            if isinstance(block, Table):
                cells = [
                    [_text(cell, _SMALL if n else _BOLD) for cell in row]
                    for n, row in enumerate([block.header, *block.rows])
                ]
                style = [
                    ("LINEBELOW", (0, 0), (-1, -1), 0.3, "#c8ccd4"),
                    ("VALIGN", (0, 0), (-1, -1), "TOP"),
                    ("LEFTPADDING", (0, 0), (-1, -1), 0),
                ]
                yield platypus.Table(cells, _WIDTH / len(block.header), style=style, repeatRows=1, spaceAfter=6)
            else:
                yield _text(block.text, _HEADING) if isinstance(block, Heading) else _text(block, _BODY)


def write_pdf(path: Path, title: str, blocks: Sequence[Block]) -> None:
    # PDF's built-in fonts stop at Latin-1.
    for name in (_BODY.fontName, _BOLD.fontName):
        pdfmetrics.registerFont(ttfonts.TTFont(name, font_file(name)))
    margins = dict.fromkeys(("leftMargin", "rightMargin", "topMargin", "bottomMargin"), _MARGIN)
    with replacing(path) as scratch:
        document = platypus.SimpleDocTemplate(str(scratch), pagesize=A4, title=title, **margins)
        document.build([_text(title, _TITLE), *_flowables(blocks)])
