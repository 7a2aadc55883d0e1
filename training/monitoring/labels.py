"""Reads the labels that have arrived. Of several for one key, the last one counts."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..common.clean_csv import numbers_of
from ..common.errors import InputError, NoRowsError, listed
from ..dataset.read_options import Purpose, Reading
from ..dataset.weights import weights_of
from ..portable.cells.canonical import canonical_label, folded, name_key
from ..portable.cells.schema import Schema
from ..prepare.scoring_rows import check_readable, check_settled, declared_types, layout_of
from ..reader.parts import Source, parts_of
from ..reader.table import open_table
from .keys import NO_KEY, hashed_keys, last_of_each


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
                rows = pd.DataFrame(
                    {n: batch.cells[there].spread().to_numpy(False) for n, there in own.items()}
                )
                rows = rows[rows[target] != ""]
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
