"""Text reads back exactly in each supported encoding, and is refused where it would be garbled."""

import io
import pickle
import random
import struct
import tracemalloc

import pytest

from retrainer.programs.common.errors import InputError
from retrainer.programs.reader.file_formats import decoding
from retrainer.programs.reader.notes import Notes

UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"]
ASCII_ROWS = "name,n\n" + "ann,1\n" * 200
WESTERN = ["café", "größe", "é", "€", "°C", "µ", "½", "ÉÀÈ", "“q”", "£5", "±", "1\xa0000", "ann", "17", "$%&"]
WORLD = ["Москва", "東京", "😀", "😊", "שלום", "ไทย", "Łódź", "上", "مرحبا"]


def read(content, declared=None):
    notes = Notes()
    text = "".join(decoding.decode_text("t.csv", io.BytesIO(content), declared, notes))
    return text, "\n".join(notes.lines())


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(decoding, "_PIECE", 301)


@pytest.mark.parametrize("encoding", [*UNICODE, "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        "",
        "age\n1\n",
        "name\né\n",
        "é\n87375\n",
        "name\ncafé",
        "name\n£5\n",
        "ü,“q”\n€,50\n",
        ASCII_ROWS + "é,2\n",
    ],
)
def test_tiny_files_and_single_accents_read_exactly(text, encoding):
    found, notes = read(text.encode(encoding))
    assert found == text
    assert ("read as Windows-1252" in notes) == (encoding == "cp1252" and not text.isascii())


def test_big_endian_utf16_with_a_mark_reads_exactly():
    assert read("\ufeff名\n東京\n".encode("utf-16-be")) == ("名\n東京\n", "")


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize("encoding", [*UNICODE, "cp1252"])
def test_seeded_tables_read_exactly_wherever_a_piece_ends(encoding):
    words = WESTERN if encoding == "cp1252" else WESTERN + WORLD
    for seed in range(150):
        source = random.Random(seed)
        rows = (",".join(source.choices(words, k=2)) for _ in range(source.choice([1, 3, 100])))
        text = "name,value\n" + "x,1\n" * source.choice([0, source.randrange(200)]) + "\n".join(rows)
        assert read(text.encode(encoding))[0] == text, seed


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_late_first_accent_is_read_in_flat_memory(encoding):
    file = io.BytesIO(b"name,n\n" + b"ann,1\n" * 5_000_000 + "José,2\n".encode(encoding))
    tracemalloc.start()
    try:
        ends = [piece[-7:] for piece in decoding.decode_text("t.csv", file, None, Notes())]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert "".join(ends).endswith("José,2\n")
    assert peak < 10 << 20


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize("start", ["a,b\n", ASCII_ROWS], ids=["early", "late"])
@pytest.mark.parametrize(
    ("word", "declared"), [("Łódź", "cp1250"), ("東京、", "shift_jis"), ("Жл", "koi8-r")]
)
def test_a_declared_encoding_applies_to_whatever_is_not_unicode(start, word, declared):
    text = f"{start}{word},1\n"
    for encoding in (declared, *UNICODE):
        assert read(text.encode(encoding), declared) == (text, "")


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize(
    "content",
    [
        pytest.param(f"é,{ASCII_ROWS}".encode() + b"caf\xe9,1\n", id="mixed far apart"),
        pytest.param("a\ncafé\n".encode("utf-16")[:-1], id="cut UTF-16"),
        pytest.param(b"a,b\n\x81\x8d,12\n", id="another encoding"),
    ],
)
def test_text_that_does_not_decode_is_refused_with_the_remedy(content):
    with pytest.raises(InputError, match=r"cut short, mixes encodings.*data\.encoding"):
        read(content)


@pytest.mark.parametrize(
    "content",
    [random.Random(0).randbytes(2000), pickle.dumps(list(range(500))), struct.pack("<50d", *range(50))],
    ids=["random", "pickle", "doubles"],
)
def test_a_binary_file_is_refused(content):
    with pytest.raises(InputError, match="not a text table"):
        read(content)


def test_utf8_with_one_row_in_another_encoding_is_refused_and_not_garbled():
    with pytest.raises(InputError, match="mixes UTF-8 with another encoding"):
        read(("name\n" + "José\n" * 500).encode() + b"caf\xe9\n")
    # These two letters happen to be valid UTF-8 as well.
    assert read("name\nCAFÉ\u2019S\nJosé\n".encode("cp1252"))[0] == "name\nCAFÉ\u2019S\nJosé\n"


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16-le"])
@pytest.mark.parametrize(
    "cell", ["010\x1d21", "a\x1fb", "\x1b[31mred\x1b[0m"], ids=["barcode", "unit", "colour"]
)
def test_separators_and_escapes_in_cells_are_text(encoding, cell):
    text = "name,code\n" + f"José,{cell}\n" * 200
    assert read(text.encode(encoding))[0] == text


@pytest.mark.parametrize(("cell", "declared"), [("a\x01b", "utf-8"), ("東京", "utf-32-le")])
def test_a_declared_encoding_overrules_the_look_of_a_binary_file(cell, declared):
    text = "name\n" + f"{cell}\n" * 50
    assert read(text.encode(declared), declared)[0] == text


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16", "utf-32"])
def test_padding_after_the_last_row_is_removed(encoding):
    text, notes = read(("name\nJosé\n" + "\0" * 500).encode(encoding))
    assert (text, "removed NUL" in notes) == ("name\nJosé\n", True)


def test_a_declared_encoding_that_does_not_fit_is_named():
    with pytest.raises(InputError, match="is not shift_jis text"):
        read(b"a,b\n\x81,1\n", "shift_jis")
