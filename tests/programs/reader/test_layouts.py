import pytest

from retrainer.programs.common.errors import InputError
from tests.tables import Read

BODY = "ann,31,5.5\nbob,42,6.25\nann,53,7\ncy,64,8\n"
CLEAN = "name,age,pay\n" + BODY
TABLE = {
    "name": ["ann", "bob", "ann", "cy"],
    "age": ["31", "42", "53", "64"],
    "pay": ["5.5", "6.25", "7", "8"],
}


def test_a_clean_file_needs_no_note(tmp_path):
    read = Read(tmp_path, CLEAN)
    assert (read.cells, read.notes) == (TABLE, "")


@pytest.mark.parametrize(
    ("content", "note"),
    [
        ("Pay by age\n\n" + CLEAN, "1 row above the header (line 1: 'Pay by age')"),
        ("Exported,2024-01-31,by job\nRows,4,all\n\n" + CLEAN, "2 rows above"),
        ("lat,lon,height,zone\n52.5,13.4,38,GMT\n\n" + CLEAN, "2 rows above"),
        ("X1,X2,X3\n" + CLEAN, "1 row above"),
        ("who,numbers,numbers\n" + CLEAN, "1 row above"),
        ("name,age,pay\n,years,EUR\n" + BODY, "1 row below the header (line 2"),
        ("name,age,pay\nYour name?,How old are you?,What do you earn?\n" + BODY, "1 row below"),
        (CLEAN + "Total,190,26.75\n", "1 row of totals or remarks at the end (line 6"),
        (CLEAN + "Sum,190,26.75\nMean,47.5,6.7\n\nConfidential\n", "3 rows of totals"),
        (CLEAN + "Total pay,190,26.75\n", "totals"),
        (CLEAN + "All,190,26.75\nFigures are not final,,\n", "2 rows of totals"),
        ("Station,Berlin,DE\n" + CLEAN, "1 row above"),
        (CLEAN.replace("bob", "# paused, checked, resumed\nbob"), "comments"),
        (CLEAN.replace(",", "   ").replace("\n", " \n "), "runs of spaces"),
        (CLEAN + "(4 rows affected)\n", "remarks"),
        ("```csv\n" + CLEAN + "```\n", "remarks"),
        (CLEAN.replace("bob", "name,age,pay\nbob"), "header is repeated (line 3)"),
        (CLEAN.replace("bob", "# checked\nbob"), "comments"),
        (CLEAN.replace("bob", ",,\n \nbob") + ",,\n" * 500, "502 rows with no values"),
        (CLEAN.replace("\n", ",,\n"), "no name and no values"),
        ("name,age,pay\n" + "".join(f"{n},{row}\n" for n, row in enumerate(BODY.split(), 1)), "index"),
        (
            "Unnamed: 0,name,age,pay\n" + "".join(f"{n},{row}\n" for n, row in enumerate(BODY.split())),
            "index",
        ),
        (CLEAN.replace("bob,", '"bob" ,'), "stray quotes (line 3)"),
        (CLEAN.replace("bob", "bob\0"), "NUL"),
        (CLEAN.replace("bob", "bob\u200b"), "invisible"),
        (CLEAN.replace("bob", "bob "), "removed spaces"),
        (CLEAN.replace(",", ", "), "ignored spaces"),
        (CLEAN.replace("\n", "\r\r\n"), ""),
    ],
)
def test_each_repair_gives_the_clean_table_and_is_reported(tmp_path, content, note):
    read = Read(tmp_path, content)
    assert read.cells == TABLE
    assert note in read.notes


@pytest.mark.parametrize(
    ("content", "names", "rows"),
    [
        (
            "id,sales,,cost,\n,Q1,Q2,Q1,Q2\na,1,2,3,4\nb,5,7,7,9\n",
            ["id", "sales Q1", "sales Q2", "cost Q1", "cost Q2"],
            2,
        ),
        (
            ",sales,,cost,\nid,Q1,Q2,Q1,Q2\na,1,2,3,4\nb,5,7,7,9\n",
            ["id", "sales Q1", "sales Q2", "cost Q1", "cost Q2"],
            2,
        ),
        ("a,a,,a_2\n1,2,3,4\n5,3,7,8\n", ["a", "a_3", "column_3", "a_2"], 2),
        (",mpg\nMazda,21\nFiat,32\n", ["column_1", "mpg"], 2),
        ("land,2019,2020\nx,5,3\ny,7,1\n", ["land", "2019", "2020"], 2),
        ("land,2020,2015,1990\nx,5,3,1\ny,7,1,1\n", ["land", "2020", "2015", "1990"], 2),
        (",0,1\n0,5,3\n1,7,1\n", ["0", "1"], 2),
        (",gdp\n1950,1.5\n1951,2.5\n", ["column_1", "gdp"], 2),
        ("mpg\tgears\nMazda\t21\t4\nFiat\t32\t5\n", ["column_1", "mpg", "gears"], 2),
        ('18.0  8  307\t"ford t"\n15.0  8  350\t"vw"\n', [f"column_{n}" for n in (1, 2, 3, 4)], 2),
        *(
            (f"c,a,b\n{row}\nY,1,2\nZ,3,4\n", ["c", "a", "b"], 3)
            for row in ("X,-,-", "X,?x,?x", "M,G,NA", "AC/DC,,")
        ),
        ("0,1,2\n5,3,8\n7,1,2\n", ["0", "1", "2"], 2),
        ("x1,x2,y\n5,3,8\n7,1,2\n", ["x1", "x2", "y"], 2),
        ("id,age\nann,unknown\nbob,4\ncy,5\n", ["id", "age"], 3),
        ("id,a,b\nann,NA,NA\nbob,4,1\ncy,5,2\n", ["id", "a", "b"], 3),
        ("firm,city,size\nShell,London,9\nBP,London,7\nTotal,Paris,8\n", ["firm", "city", "size"], 3),
        ("sex,n\nTotal,9\nMale,4\nFemale,5\nTotal,7\n", ["sex", "n"], 4),
        ("a,b\n1,5\n2,6\n3,7\n4,8\n5,9\n,35\n", ["a", "b"], 5),
        ("a,b\n1,5\n2,6\n3,7\n4,8\n5,9\n,11\n", ["a", "b"], 6),
        ("colour,size\nred,big\nblue,big\nred,small\n", ["colour", "size"], 3),
        ('a\n1\n\n""\n2\n\n', ["a"], 4),
        ("a\n1,5\n2,25\n", ["a"], 2),
    ],
)
def test_names_and_rows_are_found(tmp_path, content, names, rows):
    read = Read(tmp_path, content)
    assert (list(read.cells), len(read.cells[names[0]])) == (names, rows)


@pytest.mark.parametrize(
    "body", [BODY, "5,3,8\n7,1,2\n", "red,big,y\nblue,big,n\nred,low,y\n", "1,5;2,5;7\n3,5;1,0;2\n"]
)
def test_with_no_header_no_row_is_lost_and_the_key_is_named(tmp_path, body):
    read = Read(tmp_path, body)
    assert (len(read.cells["column_3"]), "data.columns" in read.notes) == (body.count("\n"), True)
    named = Read(tmp_path, body, columns=["x", "y", "z"])
    assert named.cells == dict(zip("xyz", read.cells.values(), strict=True))


def test_the_spec_overrules_each_guess(tmp_path):
    assert list(Read(tmp_path, "a,b,c\n" + CLEAN, header_row=2).cells) == list(TABLE)
    assert list(Read(tmp_path, "5,3\n7,1\n", header_row=1).cells) == ["5", "3"]
    assert Read(tmp_path, CLEAN + "Total,1,2\n", footer_rows=0).cells["name"][-1] == "Total"
    assert Read(tmp_path, "a,b\n,kg\nx,1\ny,2\n", first_row=2, types={"b": "text"}).cells["b"] == [
        "kg",
        "1",
        "2",
    ]
    assert Read(tmp_path, CLEAN.replace("ann", "odd,1,x\nann", 1), first_row=3).cells == TABLE
    assert list(Read(tmp_path, ",a\n0,5\n1,7\n", types={"column_1": "number"}).cells) == ["column_1", "a"]
    dittos = 't\ty\n"a\t0\nb\t1\nc"\t0\nd\t1\n'
    assert "data.quotes" in Read(tmp_path, dittos).notes
    assert Read(tmp_path, dittos, quotes=False).cells["t"] == ['"a', "b", 'c"', "d"]
    assert Read(tmp_path, CLEAN + "anything\n", footer_rows=1).cells == TABLE
    assert Read(tmp_path, CLEAN.replace(",", "   "), delimiter=" ").cells == TABLE
    assert Read(tmp_path, "a,b\nЖл,1\n".encode("cp1251"), encoding="cp1251").cells["a"] == ["Жл"]
    assert Read(tmp_path, CLEAN, columns=["Pay", "name", "age"]).cells == TABLE
    with pytest.raises(InputError, match=r"3 columns, but data\.columns has 2"):
        Read(tmp_path, BODY, columns=["a", "b"])


def test_a_column_that_one_part_lacks_is_blank_there_and_another_table_is_refused(tmp_path):
    (tmp_path / "1.csv").write_text("name,age\nann,31\n")
    (tmp_path / "2.csv").write_text("PAY;Name;age\n6,25;bob;42\n")
    (tmp_path / "3.csv").touch()
    read = Read(tmp_path)
    assert read.cells == {"name": ["ann", "bob"], "age": ["31", "42"], "PAY": ["", "6.25"]}
    assert "'1.csv': columns that only other parts have are blank here ('PAY')" in read.notes
    assert "'3.csv': has no rows" in read.notes
    (tmp_path / "4.csv").write_text("sku,stock\nx,1\n")
    with pytest.raises(InputError, match=r"4\.csv and 1\.csv .* different columns"):
        Read(tmp_path)
