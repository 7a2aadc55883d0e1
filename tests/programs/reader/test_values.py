import csv
import io

import openpyxl
import pytest

from retrainer.programs.common.errors import InputError
from tests.tables import Read


def column(path, cells, other=None, mark=",", **settings):
    file = io.StringIO()
    rows = zip(cells, other or ["w"] * len(cells), strict=True)
    csv.writer(file, delimiter=mark).writerows([["x", "other"], *rows])
    return Read(path, file.getvalue(), header_row=1, **settings)


@pytest.mark.parametrize(
    ("cells", "kind", "values", "note"),
    [
        (["1,5", "1.234", "-2"], "number", ["1.5", "1234", "-2"], "decimal comma"),
        (["1,234.5", "1,234", "12,34,567"], "number", ["1234.5", "1234", "1234567"], "decimal point"),
        (["$1,200.50", "($35)", "-$4", "7-"], "number", ["1200.50", "-35", "-4", "-7"], "read as numbers"),
        ([" $-   ", "$(4,533.75)", "$ 5.00"], "number", ["0", "-4533.75", "5.00"], "read as numbers"),
        (["12%", "7,5 %"], "number", ["0.12", "0.075"], "12% is 0.12"),
        (["\uff11\uff12", "\u22123", "1,5E-3"], "number", ["12", "-3", "1.5E-3"], "read as numbers"),
        (["1", "None", "-", "inf", "#DIV/0!"], "number", ["1", "", "", "", ""], "4 cells of markers"),
        (["12345678901234567890123", "1"], "number", ["12345678901234567890123", "1"], ""),
        (["1", "1e999"], "number", ["1", ""], "holding no number"),
        (["$5", "€6"], "text", ["$5", "€6"], "several units"),
        (["007", "12", '="0012"'], "text", ["007", "12", "0012"], "leading zeros"),
        (["0", "1", "2", "1", "3+"], "text", ["0", "1", "2", "1", "3+"], "mostly numbers"),
        ([*map(str, range(20)), "1O"], "number", [*map(str, range(20)), ""], "holding no number ('1O')"),
        (["None", "mild", "NA", "-"], "text", ["None", "mild", "", "-"], "data.types"),
        (["TRUE", "false", "tRue", "?"], "boolean", ["True", "False", "True", ""], "markers"),
        (["Yes", "Yes", "YES", "no"], "text", ["Yes", "Yes", "Yes", "no"], "differ only in case"),
        (["Rome", "rome"], "text", ["Rome", "rome"], "look alike"),
        (["1.2.10", "1.10.3"], "text", ["1.2.10", "1.10.3"], ""),
        (
            ["1/2/2024", "13/2/24"],
            "date",
            ["2024-02-01", "2024-02-13"],
            "day first, between 1969 and 2068 ('13/2/24')",
        ),
        (["1/2/2024", "2/13/2024"], "date", ["2024-01-02", "2024-02-13"], "month first"),
        (["01.02.2024"], "date", ["2024-02-01"], "data.date_order"),
        (
            ["Mon, 5th Feb 2024", "05FEB2024", "Sept. 3, 2024"],
            "date",
            ["2024-02-05"] * 2 + ["2024-09-03"],
            "dates",
        ),
        (["2024-01-31T00:00:00", "2024-02-01"], "date", ["2024-01-31", "2024-02-01"], ""),
        (
            ["2024-01-31T23:30:00-01:30", "2024-02-01"],
            "date",
            ["2024-02-01 01:00:00", "2024-02-01 00:00:00"],
            "UTC",
        ),
        (
            [f"2023-02-{day}" for day in range(15, 30)],
            "date",
            [*(f"2023-02-{d}" for d in range(15, 29)), ""],
            "'2023-02-29'",
        ),
    ],
)
def test_cells_get_one_spelling_and_the_change_is_reported(tmp_path, cells, kind, values, note):
    read = column(tmp_path, cells)
    assert (read.types["x"], read.cells["x"]) == (kind, values)
    assert note in read.notes
    assert note or not read.notes


@pytest.mark.parametrize(
    ("cell", "key", "answers", "evidence"),
    [
        ("1,234", "decimal", {".": "1234", ",": "1.234"}, {".": "0.5", ",": "0,5"}),
        (
            "1/2/2024",
            "date_order",
            {"day_first": "2024-02-01", "month_first": "2024-01-02"},
            {"day_first": "13/1/2024", "month_first": "1/13/2024"},
        ),
    ],
)
def test_an_ambiguous_column_names_its_key_and_is_settled_by_that_or_a_neighbour(
    tmp_path, cell, key, answers, evidence
):
    read = column(tmp_path, [cell])
    assert (read.cells["x"], f"data.{key}" in read.columns["x"].unsettled.remedy) == ([cell], True)
    for setting, answer in answers.items():
        assert column(tmp_path, [cell], **{key: setting}).cells["x"] == [answer]
        assert column(tmp_path, [cell], [evidence[setting]]).cells["x"] == [answer]


def test_three_decimals_are_doubted_only_where_a_decimal_comma_is_likely(tmp_path):
    assert column(tmp_path, ["1.234"]).notes == ""
    doubted = column(tmp_path, ["1.234"], mark="\t")
    assert (doubted.cells["x"], "data.decimal" in doubted.notes) == (["1.234"], True)
    assert column(tmp_path, ["1.234"], ["0,5"], mark=";").cells["x"] == ["1234"]


def test_each_part_settles_its_own_ambiguous_cells(tmp_path):
    (tmp_path / "de.csv").write_text("n;day\n0,5;13/01/2024\n1.234;01/02/2024\n")
    (tmp_path / "us.csv").write_text("n,day\n0.5,01/13/2024\n1.234,01/02/2024\n")
    cells = Read(tmp_path).cells
    assert (cells["n"][1::2], cells["day"][1::2]) == (["1234", "1.234"], ["2024-02-01", "2024-01-02"])


def test_dates_in_both_orders_are_never_guessed(tmp_path):
    read = column(tmp_path, ["13/1/2024", "1/13/2024", "1/2/2024"], date_order="day_first")
    assert "could be either" in read.columns["x"].unsettled.cause


@pytest.mark.parametrize(
    ("kind", "cells", "values"),
    [
        ("text", ["NA", "1,5", "TRUE", "EU"], ["NA", "1,5", "TRUE", "EU"]),
        ("category", ["NA", "1"], ["", "1"]),
        ("number", ["007", "few", "few"], ["007", "", ""]),
        ("date", ["45322", "20240131", "2024-01-31"], ["2024-01-31"] * 3),
        ("date", ["45322.5", "1706702400"], ["2024-01-31 12:00:00"] * 2),
        ("boolean", ["1", "no", "YES"], ["True", "False", "True"]),
        ("boolean", ["1", "2"], ["True", ""]),
    ],
)
def test_a_declared_type_is_obeyed(tmp_path, kind, cells, values):
    read = column(tmp_path, cells, types={" X": kind})
    assert read.cells["x"] == values
    assert ("as blank" in read.notes) == ("" in values)


def test_a_declared_marker_matches_by_value(tmp_path):
    read = column(
        tmp_path,
        ["-200", "-200,0", "-2e2", "1,5"],
        ["-200.0", "n.d.", "a", "b"],
        na_values=["-200.00", "n.d."],
    )
    assert read.cells == {"x": ["", "", "", "1.5"], "other": ["", "", "a", "b"]}
    assert "5 cells in data.na_values" in read.notes


def test_a_workbooks_own_numbers_codes_formulas_and_sheets(tmp_path):
    book = openpyxl.Workbook()
    for row in (
        ["stored", "typed", "zip", "twice"],
        [1.234, "0,5", 501, "=A2*2"],
        [2.345, "1.234", 90210, "=A3*2"],
    ):
        book.active.append(row)
    book.active["C2"].number_format = "00000"
    other = book.create_sheet("Old data")
    other.append(["a", "b"])
    other.append([1, 5])
    book.save(tmp_path / "book")
    read = Read(tmp_path / "book")
    assert read.cells == {
        "stored": ["1.234", "2.345"],
        "typed": ["0.5", "1234"],
        "zip": ["00501", "90210"],
        "twice": ["", ""],
    }
    assert "never calculated" in read.notes
    assert "data.sheet" in read.notes
    assert Read(tmp_path / "book", sheet="old data").cells == {"a": ["1"], "b": ["5"]}


def test_nested_json_is_flattened(tmp_path):
    read = Read(tmp_path, '{"a": {"b": 1.5, "c": [1, "x"]}}\n{"a": {"b": NaN}, "d": true}\n')
    assert read.cells == {"a.b": ["1.5", ""], "a.c": ['[1, "x"]', ""], "d": ["", "True"]}


@pytest.mark.parametrize(
    ("text", "asked"),
    [
        ("x;n\n42.500;1\n950;2\n", True),
        ("x\tday\n42.500\t31.01.2024\n950\t01.02.2024\n", True),
        ("x;n\n42.500;0.125\n950;2\n", False),
        ("x;n\n42.500;1\n0.125;2\n", False),
        ("x,n\n42.500,1\n950,2\n", False),
    ],
)
def test_a_point_before_three_digits_is_asked_about_where_the_file_suggests_grouping(tmp_path, text, asked):
    assert Read(tmp_path, text).types["x"] == ("text" if asked else "number")
    assert not asked or Read(tmp_path, text, decimal=",").cells["x"] == ["42500", "950"]


def workbook(tmp_path, sheets, merged=()):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    for each in merged:
        sheet.merge_cells(each)
    book.save(file := tmp_path / "book.xlsx")
    return file


def test_a_cell_that_is_merged_down_gives_each_row_its_value_and_a_heading_stays_one(tmp_path):
    rows = [["region", "sales", None, "team"], [None, "Q1", "Q2", None]]
    rows += [
        ["north", 1, 2, "a"],
        [None, 3, 4, None],
        ["south", 5, 6, None],
        [None, 7, 8, "b"],
        [None, 9, 1, "b"],
    ]

    read = Read(workbook(tmp_path, {"data": rows}, ["A1:A2", "B1:C1", "D1:D2", "A3:A4", "A5:A6", "D3:D5"]))

    assert list(read.cells) == ["region", "sales Q1", "sales Q2", "team"]
    assert read.cells["region"] == ["north", "north", "south", "south", ""]
    assert read.cells["team"] == [*"aaabb"]


def test_sheets_with_the_same_columns_are_asked_about_and_can_be_joined(tmp_path):
    years = {str(year): [[f"Sales {year}"], ["year", "n"], [year, 1], [year, 2]] for year in (2023, 2024)}
    years["2024"][1].append("added")
    file = workbook(tmp_path, years | {"Notes": [["who", "what"], ["office", "checked"]]})

    with pytest.raises(InputError, match="same columns: '2023', '2024'"):
        Read(file)
    assert Read(file, sheet="*").cells == {
        "year": ["2023", "2023", "2024", "2024"],
        "n": [*"1212"],
        "added": [""] * 4,
    }
    assert Read(file, sheet="2024").cells["year"] == ["2024"] * 2


@pytest.mark.parametrize("label", ["Subtotal", "north Total", "Summe"])
def test_subtotals_between_groups_stop_the_reading_if_they_add_up(tmp_path, label):
    text = f"region,n\nnorth,1.5\nnorth,2\n{label},3.5\nsouth,4\nsouth,5\n{label},9\nwest,1\nwest,2\n"

    with pytest.raises(InputError, match=f"'{label}' in column 'region' are totals"):
        Read(tmp_path, text)
    assert len(Read(tmp_path, text, footer_rows=0).cells["n"]) == 8
    assert len(Read(tmp_path, text.replace("3.5", "7")).cells["n"]) == 8
