import json
import shutil

import pandas as pd
import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from retrainer.core.data.local_table import copy_data
from retrainer.core.data.preparation import version_of
from retrainer.core.workspace.listing import local_files
from retrainer.programs.common.errors import InputError
from retrainer.programs.reader.parts import Pinned, parts_of
from retrainer.programs.reader.table import open_table

SALES = pd.DataFrame(
    {"size": [1, 2, 3, 4], "region": ["north", "a/b=c é", None, "north"], "year": [2023, 2024] * 2}
)
ROWS = [["1", "north", "2023"], ["2", "a/b=c é", "2024"], ["3", "", "2023"], ["4", "north", "2024"]]


def rows_in(source, columns=SALES.columns):
    with open_table(source) as table:
        return sorted(table.frame()[list(columns)].to_numpy().tolist())


@pytest.mark.parametrize("way", ["sales", "sales/*/*/*.parquet", "sales.zip"])
def test_partition_folders_give_their_columns(tmp_path, way):
    SALES.to_parquet(tmp_path / "sales", partition_cols=["region", "year"], index=False)
    shutil.make_archive(tmp_path / "sales", "zip", tmp_path / "sales")

    assert rows_in(tmp_path / way) == ROWS


def test_text_files_are_partitioned_too_and_a_file_s_own_column_wins(tmp_path):
    for folder, text in {"_shop=1/day=x": "a,b,day\n1,2,mon", "_shop=2/day=y": "a,b,day\n3,4,tue\n"}.items():
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "part.csv").write_text(text)

    assert rows_in(tmp_path, ["a", "day", "_shop"]) == [["1", "mon", "1"], ["3", "tue", "2"]]


@pytest.mark.parametrize("partitions", [None, ["region"]])
def test_a_delta_table_gives_only_its_live_rows(tmp_path, partitions):
    write_deltalake(table := tmp_path / "my tablé", SALES.assign(size=100), partition_by=partitions)
    write_deltalake(table, pd.concat([SALES, SALES.assign(size=9)], ignore_index=True), mode="overwrite")
    DeltaTable(table).delete("size = 9")
    DeltaTable(table).create_checkpoint()

    assert rows_in(table) == ROWS
    assert version_of(table).startswith("delta2-")
    (copy := tmp_path / "copy").mkdir()
    assert rows_in(copy_data(table, copy, version_of(table))) == ROWS


def test_a_delta_table_s_added_column_is_blank_in_older_rows(tmp_path):
    write_deltalake(tmp_path, pa.table({"a": [1]}))
    write_deltalake(tmp_path, pa.table({"a": [2], "b": [{"c": "x"}]}), mode="append", schema_mode="merge")

    assert rows_in(tmp_path, ["a", "b.c"]) == [["1", ""], ["2", "x"]]


def test_only_a_commit_is_new_data_and_a_run_keeps_the_one_that_it_pinned(tmp_path):
    write_deltalake(tmp_path, SALES)
    listing, version = local_files(tmp_path, whole=False), version_of(tmp_path)
    SALES.to_parquet(tmp_path / "part-of-a-write-in-progress.parquet")
    assert (local_files(tmp_path, whole=False), version_of(tmp_path)) == (listing, version)

    write_deltalake(tmp_path, SALES, mode="append")

    pinned = Pinned(tmp_path, frozenset(listing))
    assert (version_of(pinned), rows_in(pinned)) == (version, ROWS)
    assert (version_of(tmp_path)[:7], len(rows_in(tmp_path))) == ("delta1-", 8)
    assert len(parts_of(tmp_path, whole=True)) == 5


@pytest.mark.parametrize("feature", ["typeWidening", "variantShredding"])
def test_a_delta_feature_that_the_library_lacks_is_named(tmp_path, feature):
    write_deltalake(tmp_path, SALES)
    protocol = {
        "minReaderVersion": 3,
        "minWriterVersion": 7,
        "readerFeatures": [feature],
        "writerFeatures": [feature],
    }
    (tmp_path / f"_delta_log/{1:020}.json").write_text(json.dumps({"protocol": protocol}))

    with pytest.raises(InputError, match=rf"(?is){feature}.*data\.sql"):
        rows_in(tmp_path)


def test_a_delta_table_that_lacks_a_file_is_refused(tmp_path):
    write_deltalake(tmp_path, SALES)
    next(tmp_path.glob("*.parquet")).unlink()

    with pytest.raises(InputError, match=r"The Delta table .* cannot be read"):
        rows_in(tmp_path)


@pytest.mark.parametrize(
    ("kind", "mark"),
    [
        ("Iceberg", "metadata/00001-a.metadata.json"),
        ("Iceberg", "metadata/v1.gz.metadata.json"),
        ("Hudi", ".hoodie/hoodie.properties"),
        ("Delta", f"_delta_log/{0:020}.json"),
    ],
)
@pytest.mark.parametrize(
    "way", ["lake/t", "lake", "lake/t/data", "lake/t/data/*.parquet", "lake/**/*.parquet", "lake.zip"]
)
def test_a_table_s_files_are_never_read_as_loose_ones(tmp_path, kind, mark, way):
    for name in (mark, "data/part.parquet"):
        (file := tmp_path / "lake/t" / name).parent.mkdir(parents=True)
        SALES.to_parquet(file)
    shutil.make_archive(tmp_path / "lake", "zip", tmp_path / "lake")

    with pytest.raises(InputError, match=kind):
        rows_in(tmp_path / way)
