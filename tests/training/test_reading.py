import csv
import gzip
import random

import pandas as pd
import pytest

from retrainer.training.columns import doubts, formatted_numbers
from retrainer.training.errors import InputError
from retrainer.training.reading import read_table, write_table

CELLS = [
    "",
    "1",
    "-2.5",
    "007",
    "café",
    "a,b",
    "a;b",
    'say "hi"',
    "two\nlines",
    "cr\rhere",
    "None of these",
    "=1+1",
]


def test_a_table_reads_back_equal_from_any_supported_dialect(tmp_path):
    source, path = random.Random(0), tmp_path / "table.txt"
    for _ in range(150):
        header = ["id", "größe", "last name"]
        rows = [[str(n), *source.choices(CELLS, k=2)] for n in range(source.randint(3, 8))]
        with path.open(
            "w", encoding=source.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]), newline=""
        ) as file:
            quoting = source.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
            csv.writer(file, delimiter=source.choice(",;\t|"), quoting=quoting).writerows([header, *rows])
        frame = read_table(path).frame
        assert (list(frame), frame.to_numpy().tolist()) == (header, rows)
        write_table(frame, path)
        assert read_table(path).frame.equals(frame)


def test_blanks_are_found_and_none_stays_a_category(tmp_path):
    (tmp_path / "t.csv").write_text("sep=;\n; a ;b;\n0;NA;None;\n\n1; ;mild;\n2;None;?;\n3;4;x;\n")
    table = read_table(tmp_path / "t.csv")
    assert table.frame.to_dict("list") == {"a": ["", "", "", "4"], "b": ["None", "mild", "", "x"]}
    assert len(table.notes) == 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"a,b\n", "has no rows"),
        (b"a,b,c\n1,2,3\n4,5,6\n7,8", "Line 4 .* has 2 cells"),
        (b"Title\na,b\n1,2\n", "title or footer"),
        (b'a,b\n1,"2\n3,4\n', "unclosed quote"),
        (b"a,a\n1,2\n", "more than one column called 'a'"),
        (b"a,b\n1,2\na,b\n3,4\n", "Line 3 .* repeats the column names"),
        (b"a,b\n1,2\nTotal,2\n", "totals row"),
        (b"a,,c\n1,2,3\n", "Column 2 .* no name"),
        (gzip.compress(b"a,b\n1,2\n", mtime=0), "gzip"),
        (b'{"a": 1, "b": 2}\n', "JSON"),
        (b"\x00\x01\x02", "not UTF-8"),
    ],
)
def test_a_file_that_would_be_misread_is_refused(tmp_path, content, message):
    (tmp_path / "t.csv").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_table(tmp_path / "t.csv")


def test_numbers_never_become_categories_silently():
    frame = pd.DataFrame({"comma": [f"{n},5" for n in range(20)], "typo": [*map(str, range(19)), "1O"]})
    assert formatted_numbers(frame, frame.columns) == {"comma": "0,5"}
    assert "because of '1O'" in doubts(frame, ["typo"])[0]


def test_invisible_differences_go_and_visible_ones_are_noted(tmp_path):
    (tmp_path / "t.csv").write_text("a,b\ncafe\u0301 x,Yes\ncaf\xe9\xa0x,yes\n", encoding="utf-8")
    frame = read_table(tmp_path / "t.csv").frame
    assert frame["a"].nunique() == 1
    assert doubts(frame, frame.columns) == [
        "Column 'b' has values that look alike but count as different: 'Yes', 'yes'."
    ]


def test_a_single_column_keeps_its_blank_rows(tmp_path):
    (tmp_path / "t.csv").write_text('a\n1\n\n""\n2\n\n')
    assert read_table(tmp_path / "t.csv").frame["a"].tolist() == ["1", "", "", "2"]
