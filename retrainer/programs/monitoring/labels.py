"""The labels that have arrived, and the keys that join them to predictions. The last for a key counts."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..common.clean_csv import CsvTable, numbers_of
from ..common.errors import InputError, NoRowsError, listed
from ..dataset.read_options import Purpose, Reading
from ..dataset.target import weights_of
from ..portable.cells.canonical import canonical_label, folded, name_key
from ..portable.cells.schema import Schema
from ..prepare.scoring_rows import check_readable, check_settled, declared_types, layout_of
from ..reader.parts import Source, parts_of
from ..reader.table import frame_of, open_table
from .baseline import Baseline

NO_KEY = 0
# A few keys may repeat in sound data, such as the hour in which the clocks go back.
_MOST_REPEATS = 0.05
_WITH_OFFSET = r"\d{4}-\d\d-\d\d[T ][\d:.]+[+-][\d:]+"


def hashed_keys(rows: pd.DataFrame, key: Sequence[str]) -> Any:
    """A 64-bit hash for each row, or NO_KEY where a cell of the key is blank or absent."""
    if not key or not set(key) <= set(rows.columns):
        return np.full(len(rows), NO_KEY, np.uint64)
    hashes, cells = _hashed(rows, key)
    return np.where((cells == "").any(axis="columns"), np.uint64(NO_KEY), hashes)


def names_one_row(holdout: Path, key: Sequence[str], features: Sequence[str]) -> bool:
    """False for a key such as a customer's, whose many rows would all get the label of the last one."""
    parts = CsvTable([holdout])
    if not all(map(parts.has, key)):
        return True
    rows = next(parts.chunks(list(dict.fromkeys([*key, *filter(parts.has, features)]))))[1].drop_duplicates()
    keys = pd.Series(hashed_keys(rows, key))
    return not keys[keys != NO_KEY].duplicated().mean() > _MOST_REPEATS


@dataclass(frozen=True)
class TrainedRows:
    """The rows that a model was trained on, on which its score would flatter it.

    A row must agree in its features too, since a customer's key comes back each month with a new label.
    """

    columns: Sequence[str] = ()
    hashes: Any = ()

    @classmethod
    def of(cls, file: Path | None, model: Baseline) -> TrainedRows:
        if file is None or not model.key or not all(map((parts := CsvTable([file])).has, model.key)):
            return cls()
        columns = list(dict.fromkeys([*model.key, *filter(parts.has, model.columns)]))
        return cls(columns, np.concatenate([_hashed(rows, columns)[0] for _, rows in parts.chunks(columns)]))

    def among(self, rows: pd.DataFrame) -> Any:
        if not self.columns or not set(self.columns) <= set(rows.columns):
            return np.zeros(len(rows), bool)
        return np.isin(_hashed(rows, self.columns)[0], self.hashes)


def _hashed(rows: pd.DataFrame, columns: Sequence[str]) -> tuple[Any, pd.DataFrame]:
    cells = pd.DataFrame({number: _plain(rows[name]) for number, name in enumerate(columns)})
    return pd.util.hash_pandas_object(cells, index=False, categorize=False).to_numpy(), cells


def last_of_each(keys: Any) -> Any:
    """The rows that no later row with the same key replaces."""
    return np.flatnonzero((keys == NO_KEY) | ~pd.Series(keys).duplicated(keep="last").to_numpy())


def _plain(cells: pd.Series[str]) -> pd.Series[str]:
    """A file and a request may write one key as 17 and 17.0, or one moment in several ways.

    Case and leading zeros count, since two keys may differ in nothing else.
    """
    cells = cells.fillna("").astype("string[pyarrow]").str.strip()
    if (zoned := cells.str.fullmatch(_WITH_OFFSET).to_numpy(dtype=bool)).any():
        moments = pd.to_datetime(cells[zoned], format="ISO8601", utc=True, errors="coerce")
        cells[zoned] = moments.dt.strftime("%Y-%m-%d %H:%M:%S.%f").fillna(cells[zoned])
    cells = cells.str.replace(r"^(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d:\d\d)(?:\.0+)?Z?$", r"\1 \2", regex=True)
    return cells.str.removesuffix(" 00:00:00").str.replace(r"^(-?\d+)\.0+$", r"\1", regex=True).astype(object)


@dataclass(frozen=True)
class Labels:
    """`keys` are sorted. With `classes`, each value is a place among those."""

    keys: Any
    values: Any
    classes: Sequence[str] = ()
    weights: Any = None

    def weights_of(self, keys: Any) -> Any:
        """For keys that have a label. None without `data.weight`."""
        return None if self.weights is None else self.weights[np.searchsorted(self.keys, keys)]

    def of(self, keys: Any) -> Any:
        """Each key's value, or NaN."""
        if not len(self.keys):
            return np.full(len(keys), np.nan)
        places = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        return np.where(self.keys[places] == keys, self.values[places], np.nan)

    def as_classes_of_model(self, values: Any, classes: Sequence[str]) -> Any:
        """Each value as its place among the model's classes, or -1."""
        return places_among(self.classes, classes)[values.astype(int)]


NO_LABELS = Labels(np.zeros(0, np.uint64), np.zeros(0))


def places_among(labels: Sequence[str], classes: Sequence[str]) -> Any:
    """-1 for a label that is none of the classes, even in another case."""
    alike = {folded(name): place for place, name in enumerate(classes)}
    exact = {name: place for place, name in enumerate(classes)}
    spelled = map(canonical_label, labels)
    return np.array([exact.get(each, alike.get(folded(each), -1)) for each in spelled], dtype=np.int64)


def read_labels(
    files: Sequence[Source],
    trained: Reading,
    stored: dict[str, Any],
    target: str,
    key: Sequence[str],
    *,
    classes: bool,
    weight: str | None = None,
) -> Labels:
    """`files` are oldest first, each laid out plainly or as the training data, whose schema is `stored`."""
    keys, values, names = [NO_LABELS.keys], [NO_LABELS.values], dict[str, int]()
    weights, wanted = (
        [np.zeros(0)],
        {name_key(name): name for name in (*key, target, *filter(None, [weight]))},
    )
    schema = Schema.of(stored)
    types, purpose = (
        declared_types(schema, schema.types.keys() & key),
        Purpose(exact=[target], trained=schema),
    )
    for source in files:
        file = next(iter(parts_of(source).values()))
        reading = layout_of(source, trained, target, set(wanted))
        # A daily export has no rows on a day with no outcome.
        with (
            suppress(NoRowsError),
            open_table(source, replace(reading, types=dict(trained.types) | types), purpose) as table,
        ):
            own = {wanted[name_key(name)]: name for name in table.columns if name_key(name) in wanted}
            if absent := [name for name in wanted.values() if name not in own]:
                raise InputError(
                    f"The labels in {file.name} have no column {listed(absent)}.",
                    f"Each file needs the key {listed(key)} and the target {target!r}."
                    + (f" It also needs the weight {weight!r}." if weight else ""),
                )
            for name in own.values():
                check_settled(table.columns[name])
            check_readable(table, set(map(name_key, key)), schema)
            for batch in table.batches(own.values()):
                labelled = frame_of([batch.where(batch.cells[own[target]].filled())])
                rows = labelled[list(own.values())].set_axis(list(own), axis="columns")
                keys.append(hashed_keys(rows, key))
                weights += [weights_of(rows[weight], weight)] if weight else []
                values.append(_codes(rows[target], names) if classes else _numbers(rows[target], file))
    every, value = np.concatenate(keys), np.concatenate(values)
    rows = last_of_each(every)
    rows = rows[every[rows] != NO_KEY]
    rows = rows[np.argsort(every[rows])]
    return Labels(every[rows], value[rows], list(names), np.concatenate(weights)[rows] if weight else None)


def _codes(cells: pd.Series[str], names: dict[str, int]) -> Any:
    places = {cell: names.setdefault(cell, len(names)) for cell in cells.unique()}
    return cells.map(places).to_numpy(dtype=np.float64)


def _numbers(cells: pd.Series[str], file: Path) -> Any:
    if np.isnan(numbers := numbers_of(cells)).any():
        raise InputError(
            f"The labels in {file.name} are not all numbers.", "Correct them, or leave them blank."
        )
    return numbers
