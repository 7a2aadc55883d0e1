"""Knows Hive partitions, and Delta, Iceberg and Hudi tables, by the names of their files.

Such a table's folder also holds rows that were deleted or replaced, so it is never read as loose files.
"""

from __future__ import annotations

import re
from collections.abc import Collection
from pathlib import Path
from urllib.parse import unquote

from ..common.errors import InputError

DELTA = "Delta"
_COMMIT = re.compile(r"_delta_log/([0-9]{20})\.json")
# Each format's folder of metadata, and the names of the files in it.
METADATA = {
    DELTA: ("_delta_log", r".+"),
    "Iceberg": ("metadata", r".+\.metadata\.json(\.gz)?"),
    "Hudi": (".hoodie", r".+"),
}
_PARTITION = re.compile(r"([^=.][^=]*)=(.*)")
_BLANK_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def is_partition(folder: str) -> bool:
    return _PARTITION.fullmatch(folder) is not None


def partition_values(name: str) -> dict[str, str]:
    """The columns that the folders of a file such as `region=north/part-0.parquet` give its rows."""
    found = filter(None, map(_PARTITION.fullmatch, name.split("/")[:-1]))
    return {unquote(each[1]): "" if each[2] == _BLANK_PARTITION else unquote(each[2]) for each in found}


def delta_version(file: Path | str) -> int | None:
    """The table's version, if the file is one of a Delta table's commits."""
    found = _COMMIT.fullmatch("/".join(Path(file).parts[-2:]))
    return int(found[1]) if found else None


def newest_commit(names: Collection[str]) -> str | None:
    """Of the Delta table whose folder holds these files. That part stands for the table as it then was."""
    return max(filter(_COMMIT.fullmatch, names), default=None)


def refuse_tables(where: object, names: Collection[str], *, around: bool = False) -> None:
    """`names` are the files in `where`. With `around`, the data that was named is inside that folder."""
    for kind, (folder, files) in METADATA.items():
        mark = re.compile(rf"(.*/)?{re.escape(folder)}/{files}")
        if not (found := next(filter(None, map(mark.fullmatch, names)), None)):
            continue
        table = f"{where}/{found[1]}".rstrip("/") if found[1] else str(where)
        cause = (
            f"The data is inside the {kind} table {table}"
            if around
            else f"{table} is a table in {kind} format"
        )
        remedy = "retrainer cannot read that format. Query it with data.sql, or export it to Parquet."
        if kind == DELTA:
            remedy = "Name the table's own folder, unpacked, once it has a commit."
        raise InputError(f"{cause}, whose files also hold rows that were deleted or replaced.", remedy)


def may_be_in_a_table(names: Collection[str]) -> bool:
    return any(name.endswith(".parquet") for name in names)
