"""A seeded table, saved in a random one of the ways that people save tables, reads back equal."""

import bz2
import csv
import gzip
import io
import json
import lzma
import random
import zipfile
from datetime import date, datetime, timedelta

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from retrainer.programs.dataset.read_options import Reading
from retrainer.programs.reader import rows
from retrainer.programs.reader.file_formats import decoding, delimited
from retrainer.programs.reader.table import column_names
from tests.tables import Read

pytestmark = pytest.mark.integration

WORDS = [
    "café",
    "a,b",
    "a;b",
    'say "hi"',
    "two\nlines",
    "None",
    "a|b",
    "-x",
    "tab\there",
    "plain",
    "St. John's",
]
NAMES = [
    "größe (cm)",
    "last name",
    "a,b;c",
    'the "best"',
    "x.1",
    "price €",
    "100% <b>",
    "when?",
    "a/b",
    "it's",
]
DATES = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y/%m/%d", "%d %b %Y", "%B %d, %Y", "%d-%b-%y"]
CLOCKS = [" %H:%M:%S", " %I:%M:%S %p"]
# Decimal mark and thousands mark.
MARKS = [(".", ""), (".", ","), (".", "'"), (",", ""), (",", "."), (",", "\xa0")]
PACKERS = [bytes, bytes, gzip.compress, bz2.compress, lzma.compress]


def random_table(source):
    """Columns of Python values. One row in each shows the conventions, as it does in real files."""
    makers = {
        "number": (lambda: round(source.uniform(-9e4, 9e4), source.choice([1, 2, 3])), 12345.5),
        "whole": (lambda: source.randint(-50, 5000), 1234567),
        "date": (lambda: date(2020, 1, 1) + timedelta(days=source.randint(0, 999)), date(2021, 3, 25)),
        "time": (
            lambda: datetime(2020, 1, 1) + timedelta(seconds=source.randint(0, 10**8)),
            datetime(2021, 3, 25, 13, 5),
        ),
        "boolean": (lambda: source.random() < 0.5, True),
        "text": (lambda: source.choice(WORDS), "plain"),
        "code": (lambda: f"{source.randint(0, 999):04}", "0007"),
    }
    count, table = source.randint(8, 70), {}
    kinds = ["number", *source.choices(list(makers), k=source.randint(2, 6))]
    source.shuffle(kinds)
    for name, kind in zip(source.sample(NAMES, len(kinds)), kinds, strict=True):
        make, telling = makers[kind]
        table[name] = [None if table and source.random() < 0.1 else make() for _ in range(count)]
        table[name][source.randrange(count)] = telling
    return table


def as_read(read):
    parsers = {"number": float, "date": datetime.fromisoformat, "boolean": "True".__eq__, "text": str}
    return {n: [parsers[read.types[n]](c) if c else None for c in cells] for n, cells in read.cells.items()}


def expected(table):
    def plain(value):
        return datetime(value.year, value.month, value.day) if type(value) is date else value

    return {name: [plain(value) for value in values] for name, values in table.items()}


def written_out(table, source):
    """The rows as text, in one choice of spellings."""
    (decimal, thousands), day, clock = source.choice(MARKS), source.choice(DATES), source.choice(CLOCKS)
    blank, case = (
        source.choice(["", "", "NA", "?", "n/a", " ", "#N/A"]),
        source.choice([str, str.upper, str.lower]),
    )

    def cell(value):
        if isinstance(value, bool):
            return case(str(value))
        if isinstance(value, int | float):
            return f"{value:,}".translate({ord(","): thousands, ord("."): decimal})
        if isinstance(value, date):
            return value.strftime(day + clock * isinstance(value, datetime))
        return blank if value is None else value

    return [[cell(value) for value in row] for row in zip(*table.values(), strict=True)]


def decorated(header, body, source, *, padded):
    """With what people put round a table."""
    width = len(header)
    if source.random() < 0.2:
        header, body, width = ["", *header], [[str(n), *row] for n, row in enumerate(body)], width + 1
    elif source.random() < 0.2:
        body = [*body, ["Total", *[""] * (width - 1)]]
    if source.random() < 0.2:
        body = [*body, [], ["Source: the yearly survey"]]
    if source.random() < 0.2:
        body.insert(source.randrange(1, 7), source.choice([[], [""] * width]))
    if source.random() < 0.2:
        body = [[source.choice(["[kg]", "(years)", "%"]) if name else "" for name in header], *body]
    above = source.choice(
        [
            [],
            [],
            [["Monthly report"], []],
            [["# Exported: 2024-01-31"], ["# By: job 7"]],
            [["Who", "", "What"]],
        ]
    )
    lines = [*above, header, *body]
    extra = source.choice([0, 0, 2])
    return [
        [*row, *[""] * (width + extra - len(row))] if padded or len(row) == width else row for row in lines
    ]


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    """So that small tables cross the ends of batches, as large ones do."""
    monkeypatch.setattr(rows, "BATCH_CELLS", 50)
    monkeypatch.setattr(delimited, "BATCH_CHARACTERS", 2000)
    monkeypatch.setattr(decoding, "_PIECE", 3001)


@pytest.mark.parametrize("seeds", [range(150), pytest.param(range(150, 5000), marks=pytest.mark.soak)])
def test_delimited_text(tmp_path, seeds):
    for seed in seeds:
        source = random.Random(seed)
        table, file, mark = random_table(source), io.StringIO(newline=""), source.choice(",;\t|")
        lines = decorated(list(table), written_out(table, source), source, padded=source.random() < 0.5)
        if source.random() < 0.2:
            lines = [[f" {cell} " if cell else "" for cell in row] for row in lines]
        quoting = source.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
        csv.writer(file, delimiter=mark, quoting=quoting, lineterminator="\n").writerows(lines)
        content = f"sep={mark}\n" * (source.random() < 0.1) + file.getvalue()
        content = content.replace("\n", source.choice(["\n", "\r\n", "\r"]))
        encoding = source.choice(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
        read = Read(tmp_path, source.choice(PACKERS)(content.encode(encoding)))
        assert as_read(read) == expected(table), seed
        assert list(read.cells) == list(table) == column_names(tmp_path / "t.csv", Reading()), seed


def workbook(table, source):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["Read this first"])
    sheet = book.create_sheet("data", source.choice([0, 1]))
    body = source.choice(
        [written_out(table, source), [list(row) for row in zip(*table.values(), strict=True)]]
    )
    for row in decorated(list(table), body, source, padded=False):
        sheet.append(row)
    book.save(file)
    return file.getvalue()


def parquet(table, source):
    file = io.BytesIO()
    pq.write_table(pa.table(table), file, row_group_size=source.choice([5, 100]))
    return file.getvalue()


def json_records(table, source):
    records = [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]
    if source.random() < 0.3:
        return json.dumps(records, default=str, indent=source.choice([None, 2])).encode()
    records = [{k: v for k, v in record.items() if v is not None} for record in records]
    return "\n".join(json.dumps(record, default=str, ensure_ascii=False) for record in records).encode()


@pytest.mark.parametrize("save", [workbook, parquet, json_records])
def test_other_formats(tmp_path, save):
    for seed in range(25):
        source = random.Random(seed)
        table = random_table(source)
        assert as_read(Read(tmp_path, source.choice(PACKERS)(save(table, source)))) == expected(table), seed


@pytest.mark.parametrize("way", ["folder", "glob", "zip"])
def test_parts_in_any_format_and_column_order(tmp_path, way):
    for seed in range(6):
        source, folder = random.Random(seed), tmp_path / f"[{seed}]"
        table = random_table(source)
        (folder / "2024").mkdir(parents=True)
        (folder / "_SUCCESS").touch()
        (folder / "README.md").write_text("About these files")
        second = {name.upper().replace("SS", "ß"): table[name][4:] for name in reversed(table)}
        (folder / "2024/a.part").write_bytes(parquet({name: table[name][:4] for name in table}, source))
        (folder / "2024/b.part").write_bytes(json_records(second, source))
        path = folder / "**/*.part" if way == "glob" else folder
        if way == "zip":
            with zipfile.ZipFile(path := tmp_path / "all.zip", "w", zipfile.ZIP_DEFLATED) as archive:
                for file in folder.rglob("*"):
                    archive.write(file, file.relative_to(folder))
        assert as_read(Read(path)) == expected(table), seed
