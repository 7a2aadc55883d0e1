"""A loaded MLflow model that is given its rows in one way, for the gate, a batch and a request alike."""

from __future__ import annotations

import math
from base64 import b64encode
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..common.clean_csv import header_of, numbers_of
from ..common.errors import InputError, listed
from ..common.files import MODEL_FOLDER
from ..portable.cells.canonical import matched
from ..portable.cells.frames import AS_TRAINED, FEW_ROWS
from ..portable.cells.images import ImageError, content_of, opened
from ..portable.cells.markers import TO_PANDAS
from ..portable.cells.reading import ColumnReading
from ..portable.cells.schema import Schema
from .explanations import explanations, ignored_columns, typical_values
from .intervals import bounds
from .model_loading import load_model
from .predictions import PREDICTION, gives_probabilities, is_answer, predictions_of
from .prepare_steps import PrepareSteps
from .script_model import PreparedModel, ScriptModel, is_estimator

CHUNK_CELLS = 400_000
_PICTURES_AT_ONCE = 64
_INFINITE = (math.inf, -math.inf)


class Scorer:
    """`read` and `typed` give the same rows, from a clean CSV file and from cells as a client wrote them."""

    def __init__(self, folder: Path, stored: dict[str, Any]) -> None:
        """`stored` is its training data's schema, with what `Lineage.scoring_schema` adds."""
        self.steps = PrepareSteps.of_model(Path(folder))
        pyfunc, raw = load_model(Path(folder, MODEL_FOLDER if self.steps else ""))
        self.schema, self.native = Schema.of(stored), raw if is_estimator(raw) else None
        classes, settled = stored.get("classes") or (), bool(stored.get("settled"))
        self.script: ScriptModel | None = None
        if self.steps:
            self.script = PreparedModel(self.steps, pyfunc, raw, classes, settled=settled)
            self.columns = list(self.schema.features)
        elif pyfunc is not None:
            self.script = ScriptModel(pyfunc, raw, self.schema, classes, settled=settled)
            self.columns = self.script.columns
        else:
            self.columns = [str(name) for name in raw.feature_names_in_]
        self.forecaster: Any = raw if pyfunc is None and hasattr(raw, "forecast") else None
        self.images = [name for name in self.schema.images if name in self.columns]
        self._typical, self._calibration = stored.get("typical"), stored.get("calibration")
        self._gives_classes = stored.get("task") == "classification"
        # A model of series takes this column too, in the rows that are its history.
        self.optional = [self.forecaster.columns.target] if self.forecaster else []
        self._readings = {name: self._reading(name) for name in (*self.columns, *self.optional)}
        self._expects_raw_cells = any(each.expects_raw_cells for each in self._readings.values())

    @property
    def threshold(self) -> float | None:
        """A bundled model's, or that of scikit-learn's FixedThresholdClassifier or its tuned kin."""
        last = getattr(self.native, "steps", [("", self.native)])[-1][1]
        fixed = type(last).__name__ in ("FixedThresholdClassifier", "Decisions")
        found = last.threshold if fixed else getattr(last, "best_threshold_", None)
        return float(found) if isinstance(found, Real) else None

    @property
    def gives_probabilities(self) -> bool:
        return gives_probabilities(self.native) or bool(self.script and self.script.is_coded)

    def table(
        self, rows: pd.DataFrame, *, probabilities: bool = True, labels: bool = True, extras: bool = False
    ) -> pd.DataFrame:
        """Without `labels`, the predictions may be left out if there are probabilities.

        `extras` adds the other columns that a script's model returns, such as bounds or reasons.
        """
        if self.images and not (present := rows[self.images].notna().all(axis=1).to_numpy()).all():
            table = pd.DataFrame({PREDICTION: []})
            if present.any():
                some = rows[present].reset_index(drop=True)
                table = self.table(some, probabilities=probabilities, labels=labels, extras=extras)
            # As objects, or a label such as 3 would become 3.0.
            table = table.astype({name: object for name in table.columns if name == PREDICTION})
            return table.set_axis(np.flatnonzero(present)).reindex(range(len(rows)))
        if self.script:
            tables = [self.script.table(each, probabilities=probabilities) for each in self._in_base64(rows)]
            table = pd.concat(tables, ignore_index=True) if len(tables) > 1 else tables[0]
            return table if extras else table[[*filter(is_answer, table.columns)]]
        if self._expects_raw_cells or len(rows) > FEW_ROWS:
            # Only then, since pandas copies attrs for each column that is taken.
            rows.attrs[AS_TRAINED] = True
        return predictions_of(self.native, rows, probabilities=probabilities, labels=labels)

    def _in_base64(self, rows: pd.DataFrame) -> Iterator[pd.DataFrame]:
        """A script's model gets pictures as an endpoint is sent them, a few at a time."""
        if not self.images:
            yield rows
            return
        for start in range(0, len(rows), _PICTURES_AT_ONCE):
            some = rows.iloc[start : start + _PICTURES_AT_ONCE].reset_index(drop=True)
            yield some.assign(
                **{
                    name: [b64encode(content_of(cell)).decode() for cell in some[name]]
                    for name in self.images
                }
            )

    def load_weights(self) -> None:
        """A pretrained network is otherwise loaded by the first row that needs it."""
        encoder = getattr(self.native, "named_steps", {}).get("encode") if not self.script else None
        if steps := getattr(encoder, "named_transformers_", {}).get("pretrained"):
            assert steps[0].network
        if self.forecaster:
            self.forecaster.forecast(self.forecaster.example.copy())

    def typical_values(self, rows: pd.DataFrame) -> dict[str, list[Any]]:
        """What `additions` compares a row with. It holds no text of a column that the model ignores."""
        dates = [name for name, kind in self.schema.types.items() if kind == "date"]
        numbers = [name for name in rows if self.steps and self.schema.types.get(str(name)) == "number"]
        typed = rows.assign(**{str(name): numbers_of(rows[name]) for name in numbers})
        found = typical_values(
            typed.drop(columns=self.images), dates, self.schema.free_text if self.script else self.columns
        )
        if not self.script:
            return found
        texts = [name for name in found if typed[name].dtype == object and name not in dates]
        ignored = ignored_columns(self.table, rows, texts)
        return {name: values for name, values in found.items() if name not in ignored}

    def additions(
        self, rows: pd.DataFrame, table: pd.DataFrame, *, explain: bool, interval: bool
    ) -> pd.DataFrame:
        """The rows' `table`, with the columns that were asked for."""
        if self.forecaster:
            if explain:
                raise InputError("A forecast has no reasons to give.")
            return table
        if interval and self._gives_classes:
            raise InputError("An interval is for a quantity, and this model gives classes.")
        if explain and self.images == self.columns:
            raise InputError("Reasons are among the columns beside a picture, and this model has none.")
        if (interval and not self._calibration) or (explain and not self._typical):
            raise InputError(
                f"This version has no held-out rows to {'explain' if explain else 'bound'} its answers by.",
                "The next version that `retrainer run` registers will, if 20 rows or more are held out.",
            )
        if explain and self._gives_classes and not self.gives_probabilities:
            raise InputError("Only a classifier that gives probabilities can be explained.")
        if interval and self._calibration:
            table = table.assign(**bounds(self._calibration, table[PREDICTION].to_numpy(dtype=float)))
        if explain and self._typical:
            found = explanations(partial(self.table, labels=False), rows, table, self._typical)
            table = table.assign(**{str(name): column for name, column in found.items()})
        return table

    def table_of_file(self, data: Path) -> pd.DataFrame:
        return self.table(self.read(data))

    def read(self, data: Path) -> pd.DataFrame:
        """The model's columns of a clean CSV file."""
        names, _, options = self._csv_options(data)
        rows: pd.DataFrame = pd.read_csv(data, **options)
        return rows[names].set_axis(self.columns, axis="columns")

    def read_in_chunks(self, data: Path) -> Iterator[pd.DataFrame]:
        names, width, options = self._csv_options(data)
        # Prepare steps start anew for each chunk.
        cells = CHUNK_CELLS * (10 if self.steps else 1)
        with pd.read_csv(data, chunksize=max(1, cells // max(width, 20)), **options) as chunks:
            for rows in chunks:
                yield rows[names].set_axis(self.columns, axis="columns").reset_index(drop=True)

    def typed(self, name: str, cells: Any) -> Any:
        """One of the model's columns, from an array of JSON's values. Raises if any cannot be read."""
        if name in self.images:
            return [_checked_picture(name, number, cell) for number, cell in enumerate(cells, 1)]
        reading, kinds = self._readings[name], {*map(type, cells)}
        if kinds <= {int, float} and reading.type in ("number", None) and not reading.blanks.texts:
            reading.check_grouping(cells)
            return [math.nan if cell in _INFINITE else cell for cell in cells]
        if kinds & {list, dict} and name not in self.schema.lists:
            raise InputError(f"Column {name!r} holds a list or an object where a value belongs.")
        if bool in kinds:
            # To Python, true is also the number 1.
            cells = pd.Series(
                [str(cell).lower() if type(cell) is bool else cell for cell in cells], dtype=object
            )
        values, unreadable = reading.read(cells, partial(_as_from_a_file, reading))
        if unreadable:
            raise InputError(f"{reading.should_hold(unreadable)} cannot be read.")
        if int in kinds and reading.type == "text" and not (self.script or reading.verbatim):
            # A bundled model knows whether a number can stand for a code.
            return np.where([type(cell) is int for cell in cells] & pd.notna(values), cells, values)
        return values if reading.type in ("text", "date") else values.tolist()

    def find(self, present: list[str]) -> dict[str, str]:
        """What each of the model's columns is called there."""
        found = matched(self.columns, present)
        if missing := [name for name in self.columns if name not in found]:
            raise InputError(
                f"The model needs columns that the data lacks: {listed(missing, 20)}.",
                "Supply them, or add them to data.drop and train again: its prepare steps get every column."
                if self.steps
                else "Supply them. A model must take raw rows, so any preprocessing belongs inside it, "
                "or in a pipeline's train.prepare.",
            )
        return {**found, **matched(self.optional, present)}

    def _reading(self, name: str) -> ColumnReading:
        reading, script = self.schema.reading(name), self.script
        if reading.type == "date" and name not in self.schema.clocks:
            # Nothing says how the model had them spelled, so they stay as they are written.
            reading.type = "text"
        elif (
            reading.type == "text"
            and script
            and not self.steps
            and not (reading.verbatim or name in self.schema.text)
        ):
            # A script that leaves the types to pandas was given codes such as 007 as numbers.
            reading.type = "text" if script.takes_text(name) else None
        return reading

    def _csv_options(self, data: Path) -> tuple[list[str], int, dict[str, Any]]:
        found = self.find(header := header_of(data))
        texts = [each for each in self._readings.values() if each.type in ("text", "date")]
        options = {
            "dtype": {found[each.name]: str for each in texts if not each.verbatim},
            "converters": {
                found[each.name]: lambda cell: cell or math.nan for each in texts if each.verbatim
            },
            "skip_blank_lines": False,
            "low_memory": False,
            # As in training and in a request. The default errs in the last digit, where a tree may split.
            "float_precision": "round_trip",
        }
        if self.steps:
            # They get each cell as they did in training.
            options = {"dtype": str, "keep_default_na": False, "na_values": [""], "skip_blank_lines": False}
        return list(found.values()), len(header), options


def _checked_picture(column: str, row: int, cell: Any) -> bytes:
    try:
        if not (isinstance(cell, (str, bytes)) and cell):
            raise ImageError("holds no picture")
        content = content_of(cell)
        # A script's model may have been saved with another library for pictures.
        with suppress(ImportError), opened(content):
            pass
        return content
    except ImageError as error:
        raise InputError(f"Column {column!r} {error}, in row {row}.") from None


def _as_from_a_file(reading: ColumnReading, value: Any) -> Any:
    """What `pandas.read_csv` makes of the value in a clean file."""
    if isinstance(value, datetime):
        return reading.plain_date(value)
    return math.nan if value is None or (value in TO_PANDAS and not reading.verbatim) else value
