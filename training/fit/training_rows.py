"""Gives a bundled trainer its rows: a prepared training part, or any file that the reader takes."""

from __future__ import annotations

import argparse
import json
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, cast

import numpy as np
import numpy.typing as npt
import pandas as pd

from ...common.clean_csv import read_as_text
from ...common.errors import InputError
from ...dataset.column_roles import check_usable, find_column
from ...dataset.read_options import ColumnType, Purpose, Reading
from ...dataset.split_hash import fold_rows, newest_rows, row_positions, time_ranks, validation_rows
from ...dataset.target import LabelCounts, Task, check_some_weight, typed_labels, weights_of
from ...dataset.text_kinds import refined
from ...own_features.derivation import derive
from ...own_features.function import Function
from ...portable import portable
from ...portable.cells.frames import AS_TRAINED
from ...portable.cells.images import HASH_LENGTH
from ...portable.cells.schema import Schema
from ...portable.raw_rows import DATE_PARTS
from .encoders import MOST_CATEGORIES


@dataclass(frozen=True)
class Rows:
    # Every cell is text.
    frame: pd.DataFrame
    target: str
    key: str | None
    task: Task
    labels: npt.NDArray[Any]
    # The features, each with its kind as `RawRows` takes it, and how they were read.
    columns: dict[str, str]
    schema: Schema
    notes: list[str]
    time: str | None
    # With a mean of 1, so that their unit changes no model's regularisation.
    weights: npt.NDArray[np.float64] | None = None
    # With a feature function, which has made the columns: the function, and the model's first step.
    features: tuple[Function, Any] | None = None
    # What has been worked out from these rows, by what was asked.
    known: dict[Any, Any] = field(default_factory=dict)

    @cached_property
    def targets(self) -> tuple[npt.NDArray[Any], npt.NDArray[Any]]:
        """The classes, which are none for regression, and each row's position among them or its quantity."""
        if self.task == "regression":
            return np.empty(0), self.labels
        return np.unique(self.labels, return_inverse=True)

    @cached_property
    def bounds(self) -> tuple[float, float]:
        """A quantity that has always been on one side of zero stays there. No other bound stops a trend."""
        return 0 if self.labels.min() >= 0 else -math.inf, 0 if self.labels.max() <= 0 else math.inf

    def bounded(self, predictions: pd.DataFrame) -> pd.DataFrame:
        """As the saved model will give them."""
        return predictions.clip(*self.bounds) if self.task == "regression" else predictions

    def ranges(self) -> dict[str, tuple[float, float]]:
        """The lowest and the highest value in each column of numbers."""
        cells = self.cells(every := np.ones(len(self.labels), bool))
        return {
            name: (cells[place].min(), cells[place].max())
            for place, (name, _) in enumerate(self.sources(every))
            if self.columns[name] == "number"
        }

    def weights_of(self, chosen: npt.NDArray[np.bool_]) -> npt.NDArray[np.float64] | None:
        return None if self.weights is None else self.weights[chosen]

    def fitting_weights(
        self, chosen: npt.NDArray[np.bool_], half_life: float | None
    ) -> npt.NDArray[np.float64] | None:
        """With time order, a row counts half as much once that share of the chosen rows is newer than it."""
        weights = self.weights_of(chosen)
        if not (half_life and self.time):
            return weights
        ages = 1 - time_ranks(self.frame[self.time][chosen], "max").fillna(0).to_numpy()
        recency = np.maximum(0.5 ** (ages / half_life), 1e-6) * (1 if weights is None else weights)
        return np.asarray(recency / recency.mean())

    def raw_rows(self, chosen: npt.NDArray[np.bool_]) -> Any:
        """A model's first step. A column with no value in the chosen rows would stop gradient boosting."""
        filled = self._filled[chosen].any(axis=0)
        columns = {
            name: kind for (name, kind), used in zip(self.columns.items(), filled, strict=True) if used
        }
        return portable("raw_rows").RawRows(columns, **self._described)

    @cached_property
    def _filled(self) -> Any:
        return (self.frame[list(self.columns)] != "").to_numpy(dtype=bool)

    @cached_property
    def _described(self) -> dict[str, Any]:
        """The other arguments of `RawRows`."""
        categories = (name for name, kind in self.columns.items() if kind in ("category", "text", "code"))
        values = {name: set(self.frame[name].unique()) for name in categories}
        plain = () if self.features else (name for name in values if self.columns[name] == "category")
        return {
            "schema": asdict(self.schema),
            "many": tuple(name for name, each in values.items() if len(each) > MOST_CATEGORIES),
            "booleans": tuple(name for name in plain if values[name] <= {"True", "False", ""}),
        }

    def kinds(self, chosen: npt.NDArray[np.bool_], inputs: Mapping[str, Any]) -> list[str]:
        """Of the cells. With no `trend`, a model sees only the weekday and the hour of the time column."""
        step = self.raw_rows(chosen)
        hidden = {(self.time, part) for part in ("days", "month", "day") if inputs.get("trend") is False}
        kinds = [
            "unused" if each in hidden else kind
            for each, kind in zip(self.sources(chosen), step.output_kinds(), strict=True)
        ]
        return kinds if set(kinds) != {"unused"} else list(step.output_kinds())

    def sources(self, chosen: npt.NDArray[np.bool_]) -> list[tuple[str, str]]:
        """For each column of the cells: the column that it comes from, and its part if that is a date."""
        columns = self.raw_rows(chosen).columns.items()
        return [
            (name, part) for name, kind in columns for part in (DATE_PARTS if kind == "date" else ["days"])
        ]

    def signs(self, chosen: npt.NDArray[np.bool_], constraints: Mapping[str, int]) -> list[int]:
        """The constraint on each column of the cells, or 0."""
        return [constraints.get(name, 0) for name, _ in self.sources(chosen)]

    def cells(self, chosen: npt.NDArray[np.bool_]) -> pd.DataFrame:
        """Every row, as the first step of a model of the chosen ones gives it."""
        step = self.raw_rows(chosen)
        if (key := ("cells", *step.columns)) not in self.known:
            self.known[key] = step.fit(self.frame).transform(self.frame)
        cells: pd.DataFrame = self.known[key]
        return cells

    def encoded(
        self, encoder: Any, chosen: npt.NDArray[np.bool_], targets: npt.NDArray[Any], half_life: float | None
    ) -> Any:
        """Fits the encoder to the chosen rows, whose `targets` these are, and gives their features."""
        known = pd.DataFrame({"target": targets})
        if (weights := self.fitting_weights(chosen, half_life)) is not None:
            known["weight"] = weights
        if self.key:
            groups = pd.factorize(self._groups[chosen])[0]
            known["group"] = np.random.RandomState(0).permutation(groups.max() + 1)[groups]
        return encoder.fit_transform(self.cells(chosen)[chosen], known)

    def folds(self, count: int) -> list[npt.NDArray[np.bool_]]:
        """The rows that validate in each fit. With time order there is one, or a fit would look ahead."""
        if (key := ("folds", count)) not in self.known:
            several = count > 1 and not self.time and fold_rows(self._groups, self._strata(), count)
            self.known[key] = several or [self.validation()]
        return list(self.known[key])

    def validation(self) -> npt.NDArray[np.bool_]:
        """The rows to set aside, chosen as the holdout is: by time, or in whole groups."""
        frame, classes = self.frame, self.task == "classification"
        if self.time:
            newest = newest_rows(frame[self.time])
            if newest.any() and not (
                classes and min(len(set(self.labels[s])) for s in (newest, ~newest)) < 2
            ):
                return newest
            note = "The newest rows are too few, or of one class, so validation rows are drawn at random."
            self.notes.extend({note} - set(self.notes))
        chosen = validation_rows(self._groups, self._strata())
        # Where each class has one distinct row, only copies of a row can be set aside.
        return (
            chosen if chosen.any() else validation_rows(np.arange(len(frame), dtype=np.float64), self.labels)
        )

    @cached_property
    def _groups(self) -> npt.NDArray[np.float64]:
        if not self.key and (images := [name for name, kind in self.columns.items() if kind == "image"]):
            # Near copies share the start of their names.
            return row_positions(self.frame[images].map(lambda name: name[:HASH_LENGTH]), images)
        return row_positions(self.frame, [self.key] if self.key else list(self.columns))

    def _strata(self) -> npt.NDArray[Any]:
        return self.labels if self.task == "classification" else np.zeros(len(self.frame))


_KEPT: dict[tuple[Any, ...], Rows] = {}


def keep_rows(options: argparse.Namespace) -> Rows:
    """For the forks of this process. Prepared data never changes."""
    return _KEPT.setdefault(_asked(options), load_rows(options))


def _asked(options: argparse.Namespace) -> tuple[Any, ...]:
    return (
        options.data,
        options.schema,
        options.target,
        options.task,
        options.key,
        options.time,
        options.weight,
        options.feature_function,
    )


def load_rows(options: argparse.Namespace) -> Rows:
    if kept := _KEPT.get(_asked(options)):
        return kept
    notes: list[str] = []
    task = options.task
    if options.schema:
        frame, stored = read_as_text(options.data), json.loads(options.schema.read_bytes())
    else:
        frame, stored, notes, inferred = _read_raw(options)
        task = task or inferred
    schema = Schema.of(stored)
    frame.attrs[AS_TRAINED] = True
    target = find_column(options.target, frame.columns, "--target")
    key = find_column(options.key, frame.columns, "--key") if options.key else None
    time = find_column(options.time, frame.columns, "--time") if options.time else None
    weight, weights = options.weight and find_column(options.weight, frame.columns, "--weight-column"), None
    if weight:
        weights = weights_of(frame[weight], weight)
        check_some_weight(weights.sum(), weight, "rows")
        weights = weights / weights.mean()
    labels, counts = LabelCounts(target, cast(ColumnType, schema.types[target])), frame[target].value_counts()
    labels.add(counts.index, counts)
    task = task or labels.inferred_task()
    if problem := labels.unfit_for(task):
        raise problem
    kinds = {"number": "number", "date": "date"}
    columns = {
        name: "text" if name in schema.verbatim else kinds.get(schema.types[name], "category")
        for name in schema.features
        if name not in (key, weight) and name not in schema.unused
    }
    columns |= {name: "free_text" for name in schema.free_text if name in columns}
    columns |= {name: "image" for name in schema.images if name in columns}
    typed = typed_labels(frame[target], labels.type, task)
    rows = Rows(frame, target, key, task, typed, columns, schema, notes, time, weights)
    if options.feature_function:
        offered = [name for name in schema.features if name != weight]
        return _derived(rows, Function(options.feature_function, target), replace(schema, features=offered))
    check_usable(columns)
    return replace(rows, columns=refined(frame, columns, schema))


def _derived(rows: Rows, function: Function, schema: Schema) -> Rows:
    """The function may change or drop any column, so validation goes by copies of the raw ones."""
    raw, found = rows.frame, derive(function, rows.frame, schema, rows.key)
    groups = row_positions(raw, [rows.key] if rows.key else list(rows.columns) or schema.features)
    apart = {"\0group": groups.astype(str)} | ({"\0time": raw[rows.time].to_numpy()} if rows.time else {})
    return replace(
        rows,
        frame=found.frame.assign(**apart),
        key="\0group",
        time=rows.time and "\0time",
        columns=refined(found.frame, found.columns, schema),
        schema=Schema(durations=()),
        features=(function, found.step),
    )


def _read_raw(options: argparse.Namespace) -> tuple[pd.DataFrame, dict[str, Any], list[str], Task]:
    # Imported here because the reader needs Arrow, which a job's environment may lack.
    from ...prepare.target_analysis import TargetAnalysis
    from ...reader.table import open_table

    try:
        reading = Reading(**{"na_values": options.na_values} | options.reading)
    except TypeError as error:
        raise InputError("--reading takes a JSON object of the spec's data keys.", str(error)) from error
    with open_table(options.data, reading, Purpose(exact=[options.target, options.key or ""])) as table:
        target = find_column(options.target, table.columns, "--target")
        key = find_column(options.key, table.columns, "--key") if options.key else None
        analysis = TargetAnalysis(table, target, key=key)
        for _ in analysis.labelled():
            pass
        found, frame = analysis.conclusions(reading), table.frame()
    leaks = [text for check, text in found["findings"].items() if check == "leaks"]
    notes = [*found["notes"], *found["unused_notes"], *leaks]
    return frame[frame[target] != ""], found["schema"], notes, analysis.labels.inferred_task()
