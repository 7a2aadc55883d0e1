"""The spec's `data` and `split`: where the data is, and how it is read, checked and split."""

import codecs
import re
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from retrainer.core.spec.sections.base import DataPath, Section, Text, Texts, problem
from retrainer.core.spec.sections.sql import Sql
from retrainer.programs.dataset.column_roles import DEFAULT_FRACTION
from retrainer.programs.dataset.read_options import DateOrder, DecimalMark, DeclaredType, Reading
from retrainer.programs.portable.cells.canonical import folded
from retrainer.programs.prepare.time_window import RULE, parse_window
from retrainer.programs.reader.parts import is_pattern, parts_of, parts_present

Action = Literal["ignore", "warn", "stop"]


class Checks(Section):
    # `auto` stops for a proven leak or a new column that the champion's data did not have, and else warns.
    leaks: Literal["auto"] | Action = "auto"
    new_labels: Action = "stop"
    new_inputs: Action = "warn"
    duplicates: Action = "warn"
    rare_classes: Action = "warn"
    time_order: Action = "warn"
    missing_columns: Action = "stop"
    new_columns: Action = "warn"
    retyped_columns: Action = "warn"
    row_count: Action = "stop"
    known_columns: Action = "stop"
    blanks: Action = "warn"
    drift: Action = "warn"
    min_row_ratio: float = Field(0.5, ge=0, le=1)
    max_blank_increase: float = Field(0.1, ge=0, le=1)
    max_drift: float = Field(0.15, ge=0, le=1)


class DataReading(Section):
    """The keys that `inspect` and `init` also take."""

    columns: Texts = ()
    na_values: Texts = ()
    types: dict[Text, DeclaredType] = Field(default_factory=dict)
    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    encoding: str | None = None
    delimiter: str | None = None
    sheet: Text | None = None
    quotes: bool = True
    header_row: int | None = Field(None, ge=1, le=10_000)
    first_row: int | None = Field(None, ge=2, le=10_000)
    footer_rows: int | None = Field(None, ge=0, le=10_000)

    @property
    def settings(self) -> dict[str, Any]:
        """Those that are set, other than `columns` and `na_values`."""
        keys = DataReading.model_fields.keys() - {"columns", "na_values"}
        return self.model_dump(include=keys, exclude_defaults=True)

    @property
    def reading(self) -> Reading:
        return Reading(columns=self.columns, na_values=self.na_values, **self.settings)

    @field_validator("columns")
    @classmethod
    def _distinct(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if len(set(map(folded, names)) - {""}) < len(names):
            raise problem("give every column a name of its own.")
        return names

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            "".encode(name)
            return codecs.lookup(name).name
        except (LookupError, ValueError):
            raise problem("this is not an encoding. Write one such as cp1250 or shift_jis.") from None

    @field_validator("delimiter")
    @classmethod
    def _one_character(cls, given: str) -> str:
        mark = {"tab": "\t", "\\t": "\t", "space": " "}.get(given, given)
        if len(mark) != 1 or mark in '"\r\n\0':
            raise problem("write one character, tab or space.")
        return mark


class Data(DataReading):
    # None with `sql`, until `core.data.sql.snapshot` has put the query's rows in a file.
    path: DataPath | None = None
    sql: Sql | None = None
    # None for opaque data, which a script gets whole.
    target: Text | None = None
    task: Literal["classification", "regression"] | None = None
    drop: Texts = ()
    history: Text | None = None
    positive: Text | None = None
    weight: Text | None = None
    features: str | None = None
    checks: Checks = Checks()

    @field_validator("features")
    @classmethod
    def _names_a_function(cls, given: str) -> str:
        if not re.fullmatch(r"[^\0]+\.py:[^\W\d]\w*", given):
            raise problem("write the file and its function, as in features.py:add_features.")
        return given

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.path is None and self.sql is None:
            raise problem("this key is required, unless data.sql gives a query.", "path")
        if self.path is not None and self.sql is not None:
            raise problem("give either path or sql, and set the other to null.", "path")
        return self

    @field_validator("history")
    @classmethod
    def _a_length(cls, given: str | None) -> str | None:
        if given is not None and parse_window(given) is None:
            raise problem(RULE)
        return given

    @model_validator(mode="after")
    def _only_a_table_is_read(self) -> Self:
        if self.target is None and (keys := sorted(self.model_fields_set - {"path", "sql"})):
            raise problem(f"this key is required with {keys[0]}: data with no target is not read.", "target")
        return self

    @property
    def is_local(self) -> bool:
        """Whether the flow reads the data itself, as it does files on this machine and a query's rows."""
        return not isinstance(self.path, str)

    @property
    def local(self) -> Path:
        """The path of data that the flow reads itself. For a query, a snapshot must have been taken."""
        assert isinstance(self.path, Path)
        return self.path

    @property
    def local_paths(self) -> list[Path]:
        return local_paths(self.path)


class Split(Section):
    key: Text | None = None
    detect_key: bool = True
    detect_time: bool = True
    fraction: float = Field(DEFAULT_FRACTION, gt=0, lt=1)
    time: Text | None = None
    window: Text | None = None
    path: DataPath | None = None

    @property
    def detects_time(self) -> bool:
        """A key or a test file that the spec names is a choice of another split."""
        return self.detect_time and self.key is None and self.path is None

    @model_validator(mode="after")
    def _one_way_to_split(self) -> Self:
        if self.window is not None and self.time is None:
            raise problem("this needs split.time, the column that says when a row is from.", "window")
        if self.window is not None and parse_window(self.window) is None:
            raise problem(RULE, "window")
        if self.time and self.path:
            raise problem("give either time or path, not both.", "path")
        return self


def local_paths(path: Path | str | None) -> list[Path]:
    """The file, the folder, or the files that a glob matches. Empty for data that lives in Azure."""
    if not isinstance(path, Path):
        return []
    return list((parts_present(path) or parts_of(path)).values()) if is_pattern(path) else [path]
