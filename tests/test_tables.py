import pytest

from napari_polypcad.errors import InputError
from napari_polypcad.storage.tables import number, read_table, write_table

TABLES = {
    "plain": b"scan,size_mm\nb\xc3\xa9b\xc3\xa9 1,6.5\n",
    "German Excel": "Scan;Size (mm)\r\nbébé 1;6,5\r\n;\r\n".encode("utf-8-sig"),
    "Windows code page": "Polypes trouvés à l'étude;;\r\n\r\nSCAN;Size mm;Remarque\r\nbébé 1;6,5;très plat\r\n".encode(
        "cp1252"
    ),
    "Unicode text": "scan\tsize_mm\r\nbébé 1\t6.5\r\n".encode("utf-16"),
    "by hand": 'sep=,\nMy polyps\n\n Scan , size_mm\n\nbébé 1 , "6,5"\n\n'.encode(),
    "old Mac": "scan,size_mm\rbébé 1,6.5\r".encode(),
}


@pytest.mark.parametrize("content", TABLES.values(), ids=TABLES)
def test_tables_as_people_save_them(tmp_path, content):
    (tmp_path / "t.csv").write_bytes(content)
    (row,) = read_table(tmp_path / "t.csv", ["scan", "size_mm"])
    assert (row["scan"], number(row, "size_mm")) == ("bébé 1", 6.5)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"a,b\n1,2\n", "no header"),
        (b"scan,size_mm\nx,6,5\n", "more cells"),
        (b"scan,size_mm\nx,big\n", "a number is needed"),
    ],
)
def test_bad_tables_are_refused_by_cause(tmp_path, content, cause):
    (tmp_path / "t.csv").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        [number(row, "size_mm") for row in read_table(tmp_path / "t.csv", ["scan", "size_mm"])]


def test_text_stays_text_and_comes_back(tmp_path):
    texts = ["=1+1", "+x", "-x", "@x", " =x", "\t=x", "'=x", "it's", 'a,"b";=c\nd']
    write_table(tmp_path / "t.csv", ["text", "value"], [(text, -1.5) for text in texts])
    assert not any(line.lstrip('"')[:1] in "=+-@\t " for line in (tmp_path / "t.csv").read_text("utf-8").splitlines())
    rows = read_table(tmp_path / "t.csv", ["text"])
    assert [(row["text"], number(row, "value")) for row in rows] == [(text, -1.5) for text in texts]


@pytest.mark.parametrize("cell", ["-1121.4", "−1121,4 mm", "-1,121.4", "-1.121,4", "-1\xa0121,4", "－１１２１．４"])
def test_numbers_as_people_type_them(cell):
    assert number({"x_mm": cell}, "x_mm") == -1121.4


@pytest.mark.parametrize("cell", ["1.2 cm", "6 8", "1.121.4", "about 7", "mm"])
def test_doubtful_numbers_are_refused(cell):
    with pytest.raises(InputError, match="a number is needed"):
        number({"size_mm": cell}, "size_mm")
