"""What an iterative framework supplies, and the numbers that it is given."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import numpy.typing as npt
from scipy.special import logsumexp

from .checkpoints import Arrays

Matrix = npt.NDArray[Any]


@dataclass(frozen=True)
class Examples:
    # The codes of the categories come first, then the numbers.
    features: Matrix
    categories: int
    # The position of each row's class, or its quantity, standardised.
    targets: Matrix
    # 0 for regression.
    classes: int
    validation: Matrix
    weights: Matrix | None = None
    # A quantity is fitted for its absolute error, in place of its squared error.
    median: bool = False
    # The monotone constraint on each feature, or 0. Empty if there is none.
    signs: Sequence[int] = ()


class Learner(Protocol):
    def train(self, step: int, rate: float) -> float:
        """One epoch or round. Returns the training loss, as `mean_loss` has it."""

    def outputs(self) -> Matrix:
        """For each validation row, a quantity or each class's logit. The same on every rank."""

    def keep(self) -> None:
        """Remembers the model as it is now."""

    def state(self) -> Arrays:
        """All that the following steps depend on, and the kept model."""

    def restore(self, state: Arrays) -> None: ...


class TabularLearner(Learner, Protocol):
    def kept(self) -> Any:
        """That model, as an object of `portable` that has `outputs`."""


class Fit(Protocol):
    """A learner with the steps around it, for some of the rows. `truth` and `weights` are the others'."""

    classes: int
    truth: Matrix
    weights: Matrix | None
    # Makes a model's last step from an object that has `outputs`.
    last_step: Any

    @property
    def learner(self) -> Learner: ...

    def model(self) -> Any:
        """The whole model, as the learner last kept it."""


@dataclass(frozen=True)
class Method:
    # From the `Training`, and the rows to fit.
    fit: Callable[[Any, Matrix], Fit]
    unit: str
    most_steps: int
    # After how many steps with no better validation loss training stops, or its rate halves. 0 is never.
    patience: int
    halve_after: int = 0
    report_every: int = 1
    # The rate of each step, if that does not follow the validation loss.
    schedule: Callable[[int], float] | None = None


class AsGiven:
    """Stands for a model whose outputs are known."""

    def outputs(self, outputs: Matrix) -> Matrix:
        return outputs


def mean_loss(
    outputs: Matrix, targets: Matrix, classes: int, weights: Matrix | None = None, *, median: bool = False
) -> float:
    """Log loss, or squared error, or for a median absolute error."""
    outputs = outputs.astype(np.float64)
    with np.errstate(all="ignore"):
        if not classes:
            losses = np.abs(outputs[:, 0] - targets) ** (1 if median else 2)
        else:
            losses = logsumexp(outputs, axis=1) - outputs[np.arange(len(targets)), targets]
        return float(np.mean(losses) if weights is None else (losses * weights).sum() / weights.sum())
