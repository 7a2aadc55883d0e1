"""A loaded MLflow model that is given its rows in one way, for the gate, a batch and a request alike."""

from __future__ import annotations

import math
from collections.abc import Iterator
from numbers import Real
from pathlib import Path
from typing import Any

import mlflow.pyfunc
import pandas as pd
from mlflow.models import Model

from ..common.cells import folded
from ..common.errors import InputError, listed
from .predictions import predictions_of

CHUNK_CELLS = 400_000


class Scorer:
    def __init__(self, folder: Path, schema: dict[str, Any]) -> None:
        """`schema` holds the `features` that the model was offered, and which were `text` or `verbatim`."""
        self._pyfunc = mlflow.pyfunc.load_model(str(folder))
        self.native = _native(self._pyfunc, folder)
        self.columns = _columns_used(self.native, self._pyfunc.metadata) or schema["features"]
        self.verbatim = set(schema.get("verbatim", ()))
        self.text = set(schema["text"]) - self.verbatim
        self.booleans = {name for name, kind in schema.get("types", {}).items() if kind == "boolean"}

    @property
    def threshold(self) -> float | None:
        """That of scikit-learn's FixedThresholdClassifier or TunedThresholdClassifierCV, if it is one."""
        last = getattr(self.native, "steps", [("", self.native)])[-1][1]
        fixed = type(last).__name__ == "FixedThresholdClassifier"
        found = last.threshold if fixed else getattr(last, "best_threshold_", None)
        return float(found) if isinstance(found, Real) else None

    def table(self, rows: pd.DataFrame, *, probabilities: bool = True) -> pd.DataFrame:
        if self.native is not None:
            return predictions_of(self.native, rows, probabilities=probabilities)
        return predictions_of(self._pyfunc, _fit_signature(rows, self._pyfunc.metadata))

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


def _native(pyfunc: Any, folder: Path) -> Any:
    """The scikit-learn style estimator inside, which gives probabilities and enforces no signature."""
    if not hasattr(pyfunc, "get_raw_model"):
        # An older MLflow.
        return mlflow.sklearn.load_model(str(folder)) if "sklearn" in pyfunc.metadata.flavors else None
    try:
        model = pyfunc.get_raw_model()
    except NotImplementedError:
        return None
    return model if hasattr(model, "predict") and hasattr(model, "get_params") else None


def _columns_used(native: Any, saved: Model) -> list[str]:
    if (names := getattr(native, "feature_names_in_", None)) is not None:
        return [str(name) for name in names]
    inputs = saved.get_input_schema()
    return [str(name) for name in inputs.input_names()] if inputs and inputs.has_input_names() else []


def _match(wanted: list[str], present: list[str]) -> dict[str, str]:
    by_folded = {folded(name): name for name in present}
    if missing := [name for name in wanted if folded(name) not in by_folded]:
        raise InputError(
            f"The model needs columns that the data lacks: {listed(missing, 20)}.",
            "Supply them. A model must take raw rows, so any preprocessing belongs inside it.",
        )
    return {name: name if name in present else by_folded[folded(name)] for name in wanted}


def _fit_signature(rows: pd.DataFrame, saved: Model) -> Any:
    """MLflow refuses whole numbers for a double, and `1.0` for an integer. Convert where nothing is lost."""
    inputs = saved.get_input_schema()
    if inputs is None:
        return rows
    if inputs.is_tensor_spec():
        return rows if inputs.has_input_names() else rows.to_numpy(dtype=inputs.numpy_types()[0])
    for name, dtype in zip(rows.columns, inputs.numpy_types()):
        column = rows[name]
        numeric = column.dtype.kind in "iuf"
        if numeric and (dtype.kind == "f" or (dtype.kind == "i" and (column % 1 == 0).all())):
            rows = rows.astype({name: dtype})
    return rows
