"""What makes reading quick changes nothing that is read."""

import random

import pytest

from retrainer.programs.common.errors import InputError
from retrainer.programs.common.files import HOLDOUT_FILE, TRAIN_FILE
from retrainer.programs.reader import table
from retrainer.programs.reader.file_formats import decoding, delimited, plain_csv
from retrainer.programs.reader.layout.header_detection import Header
from tests.scoring import Prepared
from tests.tables import Read

HEADER = "id,amount,kind,y"
ODD_LINES = [
    *(
        "",
        ",,,",
        " , , ,",
        HEADER,
        "\ufeff" + HEADER,
        "# a remark",
        "# not,so,at,all",
        "#5,1,a,no",
        ",2,b,no",
    ),
    *('x,1,"two\nlines",no', 'x,1,"a ""b"" c",no', 'x,1,a"b,no', 'x,1,"a"b,no', "x, 1, a,no", 'x,1," a",no'),
    *("x,1,a,no,", "x,1,a", '"",1,é,no', "\xa0,\xa0,,", 'x,1,"open,no', "Total,99999999,,"),
]
ENDS = ["", "", "\n" * 9000, "Total,99999999,,\n", "\nSource: the office\n", "z,1,a,ye"]


def lines_of(source, count):
    kinds = ["a", "b", '"c, d"', ""]
    return [
        f"r{n},{source.randrange(999)}.5,{source.choice(kinds)},{source.choice(['yes', 'no'])}"
        for n in range(count)
    ]


def outcome(path):
    try:
        found = Read(path)
    except InputError as error:
        return str(error)
    return found.cells, found.types, sorted(found.notes.splitlines())


@pytest.mark.parametrize(
    "seed", [*range(42), *(pytest.param(n, marks=pytest.mark.soak) for n in range(42, 600))]
)
def test_arrow_gives_the_table_and_the_split_that_the_csv_module_does(tmp_path, monkeypatch, seed):
    source, used = random.Random(seed), []
    lines = lines_of(source, 2500)
    for odd in [ODD_LINES[seed % len(ODD_LINES)], *source.sample(ODD_LINES, seed // 42 % 3)]:
        lines.insert(source.randrange(len(lines)), odd)
    text = "\n".join([HEADER, *lines]) + "\n" + source.choice(ENDS)
    monkeypatch.setattr(decoding, "_PIECE", source.randrange(4000, 7000))
    monkeypatch.setattr(plain_csv, "_FEWEST_CHARACTERS", 1)

    def read(name, shortcut):
        monkeypatch.setattr(delimited, "plain_rows", shortcut)
        (tmp_path / name).mkdir()
        (file := tmp_path / name / "t.csv").write_text(text.replace(",", ",;\t"[seed % 3]))
        found = outcome(file)
        if isinstance(found, str):
            # Of several faults, either may be met first.
            return found if len(lines) == 2501 else "refused"
        if seed % 7:
            return found
        folder = Prepared(file).folder
        return found, [(folder / part).read_bytes() for part in (TRAIN_FILE, HOLDOUT_FILE)]

    quick = read("arrow", lambda *a, **k: used.append(plain_csv.plain_rows(*a, **k)) or used[-1])
    assert quick == read("csv", lambda *_, **__: None)
    assert any(used) or isinstance(quick, str)


@pytest.mark.parametrize("seed", range(20))
def test_parts_that_share_a_dialect_and_a_batch_read_as_they_do_apart(tmp_path, monkeypatch, seed):
    source = random.Random(seed)
    for number in range(6):
        lines, mark = lines_of(source, source.randrange(8, 40)), ","
        if number and source.random() < 0.3:
            lines.insert(source.choice([0, 3, len(lines)]), source.choice([*ODD_LINES[:11], "-,kg,-,-"]))
        if seed % 4 == 0 and number % 2:
            # 1.234 is then more than a thousand, and in the other parts less than two.
            lines, mark = ["a;1.234;a;no", "b;2,5;a;no", *(f"c{n};3;a;yes" for n in range(9))], ";"
        elif seed % 4 == 0:
            lines.append("d,1.234,a,no")
        (tmp_path / f"{number}.csv").write_text("\n".join([HEADER.replace(",", mark), *lines, ""]))
    together = outcome(tmp_path)
    apart = table.FirstPass
    monkeypatch.setattr(table, "FirstPass", lambda *given, joined: apart(*given, joined=False))
    monkeypatch.setattr(Header, "suits", lambda *_: False)
    assert together == outcome(tmp_path)
    assert seed % 4 or {"1234", "1.234"} <= set(together[0]["amount"])


def test_a_part_with_no_rows_teaches_nothing_of_the_next(tmp_path):
    (tmp_path / "a.csv").write_text("site,temp,rain\n")
    (tmp_path / "b.csv").write_text("site,temp,rain\nname,degC,mm\n" + "north,1,2\n" * 20)
    assert Read(tmp_path).cells["temp"] == ["1"] * 20
