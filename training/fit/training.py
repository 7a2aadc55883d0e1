"""What a framework is given, and what it gives back."""

from __future__ import annotations

import argparse
import json
import os
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import numpy.typing as npt

from ...dataset.column_roles import find_column
from ...metrics.table import BAR_VARIABLE
from ...portable.cells.canonical import canonical_label
from ...scoring.predictions import predictions_of
from ..catalog.candidates import unpack_inputs
from ..catalog.hyperparameters import CONSTRAINTS, why_unconstrained
from ..catalog.trainers import Trainer
from .mlflow_logger import RunLog
from .process_group import ProcessGroup
from .training_rows import Rows
from .validation import score


@dataclass(frozen=True)
class Training:
    """What a framework is given."""

    trainer: Trainer
    options: argparse.Namespace
    # For an iterative trainer, every input that it takes. For scikit-learn, those that were given.
    settings: dict[str, Any]
    rows: Rows
    # The rows that validate in each fit.
    folds: list[npt.NDArray[np.bool_]]
    team: ProcessGroup
    log: RunLog

    @property
    def validation(self) -> npt.NDArray[np.bool_]:
        return self.folds[0]

    @property
    def plan(self) -> str:
        if len(self.folds) > 1:
            return f"{len(self.validation)} rows, validating by {len(self.folds)} folds"
        return f"{(~self.validation).sum()} rows, validating on {self.validation.sum()}"

    @property
    def positive(self) -> int:
        """The position of the positive class, which is the last unless the objective names one."""
        classes, named = (
            [canonical_label(str(each)) for each in self.rows.targets[0]],
            self.options.objective.positive,
        )
        return classes.index(named) if named in classes else len(classes) - 1

    @property
    def median(self) -> bool:
        """Whether a quantity is to be fitted for its absolute error."""
        return bool(self.options.objective.median) and self.rows.task == "regression"

    @cached_property
    def constraints(self) -> dict[str, int]:
        """By column: 1 if the quantity, or the second class's probability, may only rise with it."""
        rows, found = self.rows, {}
        for given, sign in unpack_inputs(self.settings.get(CONSTRAINTS) or "").items():
            name = find_column(given, list(rows.columns), CONSTRAINTS)
            if problem := why_unconstrained(name, rows.columns[name] == "number", len(rows.targets[0])):
                raise problem
            found[name] = -sign if self.positive == 0 else sign
        return found

    def validating(self, values: Any) -> Any:
        """Those of each fold's rows in turn, or None for None."""
        return None if values is None else np.concatenate([values[fold] for fold in self.folds])

    def scores(self, model: Any, fold: int = 0, rows: Any = None) -> dict[str, float]:
        """`rows` is what the model is given for that fold, if not its raw rows."""
        chosen = self.folds[fold]
        predictions = predictions_of(model, self.rows.frame[chosen] if rows is None else rows)
        return self.scores_of(predictions, chosen)

    def scores_of(
        self, predictions: Any, chosen: npt.NDArray[np.bool_], only: Collection[str] | None = None
    ) -> dict[str, float]:
        rows = self.rows
        return score(
            rows.task,
            rows.labels[chosen],
            rows.bounded(predictions),
            only,
            self.options.objective,
            rows.weights_of(chosen),
        )


def mean_over_folds(folds: Sequence[dict[str, float]]) -> dict[str, float]:
    """Each metric's mean over the folds in which it is defined."""
    names = dict.fromkeys(name for fold in folds for name in fold)
    scores = {name: float(np.mean([fold[name] for fold in folds if name in fold])) for name in names}
    print("Validation: " + ", ".join(f"{name} {value:.4f}" for name, value in scores.items()))
    return scores


def is_outdone(scores: dict[str, float]) -> bool:
    """Whether this is a trial that an earlier one has matched or beaten, so that nobody needs its model."""
    metric, goal, bar = json.loads(os.environ.get(BAR_VARIABLE, "[null, null, null]"))
    return metric in scores and bool(scores[metric] <= bar if goal == "maximize" else scores[metric] >= bar)


@dataclass(frozen=True)
class Validated:
    """What an ensemble needs to know of a trial."""

    # To refit it with.
    inputs: dict[str, Any]
    # For the rows of each fold in turn: a column of quantities, or the probability of each class.
    answers: npt.NDArray[Any]


@dataclass(frozen=True)
class Fitted:
    # None for a trial that is outdone.
    model: Any
    scores: dict[str, float]
    # Requirements of the saved model, beyond scikit-learn's.
    needs: tuple[str, ...] = ()
    validated: Validated | None = None
    # Files for the saved model to carry, by their package.
    carried: Mapping[str, Mapping[str, Path]] = field(default_factory=dict)


class Framework(Protocol):
    """A module of `frameworks`."""

    def join_process_group(self, device: str) -> AbstractContextManager[ProcessGroup]:
        """Settles where to train, from --device."""

    def fit(self, training: Training) -> Fitted: ...
