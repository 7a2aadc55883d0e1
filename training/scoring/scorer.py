"""A loaded MLflow model that is given its rows in one way, for the gate, a batch and a request alike."""

from __future__ import annotations

import math
from collections.abc import Iterator
from numbers import Real
from pathlib import Path
from typing import Any

import pandas as pd

from ..common.cells import folded
from ..common.errors import InputError, listed
from ..portable.cells import AS_TRAINED, FEW_ROWS
from ..portable.numerals import GROUPED
from .model_loading import load_model
from .predictions import gives_probabilities, is_answer, predictions_of
from .script_model import ScriptModel, is_estimator

CHUNK_CELLS = 400_000


class Scorer:
    def __init__(self, folder: Path, schema: dict[str, Any]) -> None:
        """`schema` holds the `features` that the model was offered, and which were `text` or `verbatim`."""
        pyfunc, raw = load_model(Path(folder))
        self.schema, self.native = schema, raw if is_estimator(raw) else None
        self.script = None if pyfunc is None else ScriptModel(pyfunc, raw, schema)
        self.columns = self.script.columns if self.script else [str(name) for name in raw.feature_names_in_]
        self.verbatim = set(schema.get("verbatim", ()))
        # A script that leaves the types to pandas was given codes such as 007 as numbers.
        codes = (name for name, kind in schema.get("types", {}).items() if kind == "text")
        self.text = {*schema["text"], *(n for n in codes if not self.script or self.script.takes_text(n))}
        self.text -= self.verbatim
        self._is_wary = bool(schema.get("zones", True)) or GROUPED in schema.get("conventions", {}).values()
        self.booleans = {name for name, kind in schema.get("types", {}).items() if kind == "boolean"}

    @property
    def threshold(self) -> float | None:
        """That of scikit-learn's FixedThresholdClassifier or TunedThresholdClassifierCV, if it is one."""
        last = getattr(self.native, "steps", [("", self.native)])[-1][1]
        fixed = type(last).__name__ == "FixedThresholdClassifier"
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
        if self.script:
            table = self.script.table(rows, probabilities=probabilities)
            return table if extras else table[[*filter(is_answer, table.columns)]]
        if self._is_wary or len(rows) > FEW_ROWS:
            # Only then, since pandas copies attrs for each column that is taken.
            rows.attrs[AS_TRAINED] = True
        return predictions_of(self.native, rows, probabilities=probabilities, labels=labels)

    def read(self, data: Path) -> pd.DataFrame:
        """The model's columns of a clean CSV file."""
        names, _, options = self._reading(data)
        rows: pd.DataFrame = pd.read_csv(data, **options)
        return rows[names].set_axis(self.columns, axis="columns")

    def read_in_chunks(self, data: Path) -> Iterator[pd.DataFrame]:
        names, width, options = self._reading(data)
        with pd.read_csv(data, chunksize=max(1, CHUNK_CELLS // max(width, 20)), **options) as chunks:
            for rows in chunks:
                yield rows[names].set_axis(self.columns, axis="columns").reset_index(drop=True)

    def find(self, present: list[str]) -> list[str]:
        """What each of the model's columns is called there."""
        return list(_match(self.columns, present).values())

    def _reading(self, data: Path) -> tuple[list[str], int, dict[str, Any]]:
        found = _match(self.columns, header := list(pd.read_csv(data, nrows=0).columns))
        options = {
            "dtype": {found[name]: str for name in self.text if name in found},
            "converters": {found[n]: lambda cell: cell or math.nan for n in self.verbatim if n in found},
            "skip_blank_lines": False,
            "low_memory": False,
            # As in training and in a request. The default errs in the last digit, where a tree may split.
            "float_precision": "round_trip",
        }
        return list(found.values()), len(header), options


def _match(wanted: list[str], present: list[str]) -> dict[str, str]:
    by_folded = {folded(name): name for name in present}
    if missing := [name for name in wanted if folded(name) not in by_folded]:
        raise InputError(
            f"The model needs columns that the data lacks: {listed(missing, 20)}.",
            "Supply them. A model must take raw rows, so any preprocessing belongs inside it.",
        )
    return {name: name if name in present else by_folded[folded(name)] for name in wanted}
