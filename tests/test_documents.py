import os
from functools import partial
from html.parser import HTMLParser

import numpy as np
import pypdf
import pytest
import typst

from napari_polypcad.documents import pdf
from napari_polypcad.documents.pages import Box, Bullets, Facts, Heading, Picture, Table, write_html

MARKUP = '#read("x") $a$ *b* <img src="http://x"> & @ref'
NAMES = ["Zoë", "Παπαδόπουλος", "Иванов", "山田太郎", "张伟", "김민준", "محمد", "כהן", "สมชาย", "शर्मा", "দাস", "குமார்"]


def every_block(text):
    picture = Picture.of_pixels(np.zeros((8, 8, 3), np.uint8), text)
    return [text, Heading(text), Table([text], [[text]]), Facts([("a", text)]), Bullets([text]), Box(text), picture]


def pages(path):
    return [" ".join(page.extract_text().split()) for page in pypdf.PdfReader(path).pages]


def test_text_stays_text_in_html_and_nothing_is_fetched(tmp_path):
    write_html(tmp_path / "r.html", MARKUP, every_block(MARKUP), footer=MARKUP)
    addresses, texts = [], []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, pairs: addresses.extend(v for k, v in pairs if k in ("src", "href"))
    parser.handle_data = texts.append
    parser.feed((tmp_path / "r.html").read_text("utf-8"))
    assert [address[:10] for address in addresses] == ["data:image"]
    assert texts.count(MARKUP) == 11


def test_text_stays_text_in_a_pdf(tmp_path):
    pdf.write_pdf(tmp_path / "r.pdf", "Title", every_block(MARKUP))
    assert pages(tmp_path / "r.pdf")[0].count(MARKUP) == 8


def test_every_page_has_its_number_and_the_footer(tmp_path):
    blocks = [Table(["Row"], [[n] for n in range(130)])]
    pdf.write_pdf(tmp_path / "r.pdf", "Title", blocks, footer="Doe, Jane")
    texts = pages(tmp_path / "r.pdf")
    assert len(texts) == 3
    for number, text in enumerate(texts, 1):
        assert f"Page {number} of 3" in text
        assert "Doe, Jane" in text
        assert "Row" in text


def test_our_own_fonts_have_a_glyph_for_each_script(monkeypatch):
    # PDF/A forbids the box that stands for a missing glyph.
    monkeypatch.setattr(typst, "compile", partial(typst.compile, ignore_system_fonts=True, pdf_standards=["a-2b"]))
    assert pdf.pdf_bytes("Title", [*NAMES, *map(Heading, NAMES)]).startswith(b"%PDF")
    with pytest.raises(typst.TypstError, match="could not be displayed"):
        pdf.pdf_bytes("Title", ["\U00013000"])


def test_a_file_name_that_is_not_utf_8_is_written(tmp_path):
    name = os.fsdecode(b"M\xfcller.nii")
    pdf.write_pdf(tmp_path / "r.pdf", "Title", [name])
    write_html(tmp_path / "r.html", "Title", [name])
    assert "M?ller.nii" in pages(tmp_path / "r.pdf")[0]
    assert "M?ller.nii" in (tmp_path / "r.html").read_text("utf-8")
