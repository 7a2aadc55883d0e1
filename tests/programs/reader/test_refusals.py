import contextlib
import gzip
import io
import random
import re
import zipfile

import pandas as pd
import pytest

from retrainer.programs.common.errors import InputError
from retrainer.programs.reader import limits
from tests.project import customers
from tests.tables import Read


def zipped(**members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return file.getvalue()


def saved(kind):
    file, frame = io.BytesIO(), customers(60)
    if kind == "json":
        return frame.to_json(orient="records").encode()
    {"xlsx": frame.to_excel, "parquet": frame.to_parquet}.get(kind, frame.to_csv)(file, index=False)
    packers = {"gzip": lambda text: gzip.compress(text, mtime=0), "zip": lambda text: zipped(a=text)}
    return (packers | {"xlsx": repacked}).get(kind, bytes)(file.getvalue())


def repacked(workbook, without=()):
    """Without the time at which it was saved, so that one seed damages the same bytes on every run."""
    with zipfile.ZipFile(io.BytesIO(workbook)) as archive:
        names = [name for name in archive.namelist() if name not in ("docProps/core.xml", *without)]
        return zipped(**{name: archive.read(name) for name in names})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"\xef\xbb\xbf\n ,\n", "is empty"),
        (b"[]", "is empty"),
        (b"a,b\n", "has no rows"),
        (b"a,b,c\n1,2,3\n4,5,6\n7,8", "Line 4 .* has 2 cells"),
        (b"a,b,c\nx,2,3\ny,5,6\nNew Yo", "Line 4 .* has 1 cell"),
        (b"a,b,c\n1,2,3\n4,5,6,7\n1,3,3\n", "Line 3 .* has 4 cells"),
        (b"a,b,c\n1,2\n4,5\n6,1\n", "Line 2 .* has 2 cells"),
        (b"a,b\n" + b"1,Yes\n2,No\n" * 5 + b"3,Ye", "cut short inside 'Yes'"),
        (b'a,b\n1,"2\n3,4\n', "line 2.*unclosed quote"),
        (b'a,b\n1,"x\n3,y\n4,"z\n5,w\n', "line 2.*unclosed quote"),
        (b"a,b,\n" + b"1,2,\n" * 300 + b"1,2,3\n", "Line 302 .* has no name"),
        (b'{"a": 1}\n{"a": 2,\n{"a": 3}\n', "not valid JSON, at line 3"),
        (b'{"a": 1}\n5\n', "Line 2 .* not one row"),
        (b'{"a": {"0": 1, "1": 2}}', "not one row"),
        pytest.param(b'{"a":' * 5000, "not valid JSON", id="nested"),
        (b"a,b\n\x81\x8d,1\n", "data.encoding"),
        (bytes(range(256)), "not a text table"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", "old or password-protected"),
        (b"<!DOCTYPE html><title>Sign in</title>", "web page"),
    ],
)
def test_a_file_that_would_be_misread_is_refused(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        Read(tmp_path, content)


@pytest.mark.parametrize("kind", ["gzip", "zip", "xlsx", "parquet", "json"])
def test_a_file_cut_anywhere_is_refused_and_a_damaged_one_never_crashes(tmp_path, kind):
    content, source = saved(kind), random.Random(0)
    for _ in range(25):
        with pytest.raises(InputError):
            Read(tmp_path, content[: source.randrange(8, len(content) - 1)])
        damaged = bytearray(content)
        damaged[source.randrange(len(content))] = source.randrange(256)
        with contextlib.suppress(InputError):
            Read(tmp_path, bytes(damaged))


@pytest.mark.parametrize(("kind", "member"), [("zip", b"a"), ("xlsx", b"xl/worksheets/sheet1.xml")])
@pytest.mark.parametrize(
    ("offset", "value"),
    [(6, 255), (8, 1), (8, 0x20), (8, 0x40), (10, 99), (46, ord("y"))],
    ids=["version", "password", "patched", "strong password", "method", "name"],
)
def test_a_damaged_entry_of_an_archives_directory_is_refused(tmp_path, kind, member, offset, value):
    damaged = bytearray(saved(kind))
    entry = re.search(rb"(?s)PK\x01\x02.{42}" + member, damaged).start()
    damaged[entry + offset] = value
    with pytest.raises(InputError, match=r"damaged|password"):
        Read(tmp_path, bytes(damaged))


@pytest.mark.parametrize("kind", ["zip", "xlsx"])
def test_an_archive_that_misplaces_its_directory_is_refused(tmp_path, kind):
    damaged = bytearray(saved(kind))
    damaged[-4] = 1
    with pytest.raises(InputError, match="damaged"):
        Read(tmp_path, bytes(damaged))


def test_a_workbook_without_a_sheet_is_refused(tmp_path):
    with pytest.raises(InputError, match="no sheet of cells"):
        Read(tmp_path, repacked(saved("xlsx"), without=["xl/worksheets/sheet1.xml"]))


@pytest.mark.parametrize("word", [b"town", b"Leeds"])
def test_parquet_whose_text_is_not_utf8_is_refused(tmp_path, word):
    content = pd.DataFrame({"town": ["Leeds", "York"], "n": [1, 2]}).to_parquet(compression=None)
    with pytest.raises(InputError, match="cannot be read"):
        Read(tmp_path, content.replace(word, b"\xff" + word[1:]))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ",".join(["c"] * 25_001) + "\n", "25,001 columns"),
        (lambda: "a,b\n1," + "x" * (limits.MAX_CELL_CHARACTERS + 1), "Line 2 .* 1,048,576 characters"),
        (lambda: '{"a": "%s"}' % ("x" * (limits.MAX_CELL_CHARACTERS + 1)), "'a' .* 1,048,576 characters"),
        (lambda: "x" * (limits.MAX_ROW_CHARACTERS + 1), "a row of more than"),
        (lambda: gzip.compress(b"1,2\n" * (17 << 20)), "500 times its size"),
        (lambda: zipped(a=b"1,2\n" * (17 << 20)), "500 times its size"),
        (lambda: gzip.compress(gzip.compress(gzip.compress(gzip.compress(b"a\n1\n")))), "packed more than"),
    ],
)
def test_each_limit_is_named(tmp_path, make, message):
    with pytest.raises(InputError, match=message):
        Read(tmp_path, make())
