"""Makes a metric of a user's function. Only a job calls this, since it runs the user's code."""

from __future__ import annotations

import inspect
import math
import sys
import types
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..common.errors import InputError
from ..portable.cells.canonical import typed_classes
from .objective import OwnMetric
from .table import Metric
from .weighted_rows import Array, WeightedRows

# Each costs a call of the function.
RESAMPLES = 400


class MetricFunction(OwnMetric):
    """The function, ready to be called."""

    def metric(self, classes: Sequence[str]) -> Metric:
        """Its formula gives NaN wherever the function raises, as many do on rows of one class."""
        call = self._caller(classes)

        def quietly(rows: WeightedRows, chosen: Array) -> float:
            try:
                return call(rows, chosen)
            except InputError:
                return math.nan

        def formula(rows: WeightedRows) -> Array:
            every = np.arange(len(rows.truth))
            times = (
                np.broadcast_to(each[rows.buckets], len(every)) for each in rows.weights[: RESAMPLES + 1]
            )
            return np.array([quietly(rows, np.repeat(every, each.astype(int))) for each in times])

        task: Any = "classification" if classes else "regression"
        return Metric(self.name, task, self.goal, formula, best_constant="best_class", is_own=True)

    def score(self, rows: WeightedRows, classes: Sequence[str]) -> float:
        """Raises InputError unless the function gives a finite number."""
        return self._caller(classes)(rows, np.arange(len(rows.truth)))

    def _caller(self, classes: Sequence[str]) -> Callable[[WeightedRows, Array], float]:
        function, labels = self._function(), np.array(typed_classes(classes))
        takes = inspect.signature(function).parameters

        def call(rows: WeightedRows, chosen: Array) -> float:
            given = [each[chosen] for each in (rows.truth, rows.predicted)]
            given = [labels[each] for each in given] if classes else given
            extras = self._extras(rows, chosen, takes)
            try:
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")
                    score = float(function(*given, **extras))
            except (Exception, SystemExit) as error:
                raise self._refusal(f"raised {type(error).__name__}: {str(error)[:300]}") from None
            if not math.isfinite(score):
                raise self._refusal(f"returned {score}")
            return score

        return call

    def _extras(self, rows: WeightedRows, chosen: Array, takes: Any) -> dict[str, Any]:
        extras: dict[str, Any] = {}
        if rows.row_weights is not None and "sample_weight" not in takes:
            raise self._refusal("has no parameter sample_weight, which data.weight needs")
        if "sample_weight" in takes:
            extras["sample_weight"] = (
                np.ones(len(chosen)) if rows.row_weights is None else rows.row_weights[chosen]
            )
        if "y_proba" in takes:
            if rows.probabilities is None:
                raise self._refusal("takes y_proba, but the model gives no probabilities")
            positive = 1 if rows.positive is None and rows.classes == 2 else rows.positive
            rated = rows.probabilities[chosen]
            extras["y_proba"] = rated if positive is None else rated[:, positive]
        return extras

    def _function(self) -> Callable[..., Any]:
        stem, _, name = self.name.rpartition(".")
        # Registered, since dataclasses look their module up.
        module = sys.modules[f"_own_{stem}"] = types.ModuleType(f"_own_{stem}")
        try:
            exec(compile(self.source, f"{stem}.py", "exec"), vars(module))
            function: Callable[..., Any] = getattr(module, name)
            inspect.signature(function)
        except (Exception, SystemExit) as error:
            raise self._refusal(f"could not be loaded: {type(error).__name__}: {str(error)[:300]}") from None
        return function

    def _refusal(self, what: str) -> InputError:
        return InputError(
            f"The metric {self.name} {what.rstrip('.')}.",
            "It must take y_true and y_pred, and return a finite number.",
        )
