"""The spec's `data` section: where the data is, how it is read, and what is checked."""

import codecs
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, field_validator

from retrainer.core.spec.section import DataPath, Section, Text, Texts, problem
from retrainer.training.cells import folded
from retrainer.training.reader.parts import is_pattern, parts_of
from retrainer.training.reader.settings import DateOrder, DecimalMark, DeclaredType, Reading

Action = Literal["ignore", "warn", "stop"]


class Checks(Section):
    leaks: Action = "warn"
    duplicates: Action = "warn"
    rare_classes: Action = "warn"
    time_order: Action = "warn"
    missing_columns: Action = "stop"
    new_columns: Action = "warn"
    retyped_columns: Action = "warn"
    row_count: Action = "stop"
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
    header_row: int | None = Field(None, ge=1, le=10_000)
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
    path: DataPath
    target: Text
    task: Literal["classification", "regression"] | None = None
    drop: Texts = ()
    checks: Checks = Checks()

    @property
    def is_local(self) -> bool:
        return isinstance(self.path, Path)

    @property
    def local_paths(self) -> list[Path]:
        """The file, the folder, or the files that a glob matches. Empty for data that lives in Azure."""
        if not isinstance(self.path, Path):
            return []
        return list(parts_of(self.path).values()) if is_pattern(self.path) else [self.path]
