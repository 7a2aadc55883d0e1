"""What an iterative framework supplies, and the numbers that it is given."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import numpy.typing as npt
from scipy.special import logsumexp

from .checkpoints import Arrays
from .process_group import ProcessGroup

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

    def kept(self) -> Any:
        """That model, as an object of `portable` that has `outputs`."""

    def state(self) -> Arrays:
        """All that the following steps depend on, and the kept model."""

    def restore(self, state: Arrays) -> None: ...


@dataclass(frozen=True)
class Method:
    learner: Callable[[Examples, dict[str, Any], ProcessGroup], Learner]
    # From the positions of the numbers and of the categories.
    encoder: Callable[[list[int], list[int]], Any]
    unit: str
    most_steps: int
    # After how many steps with no better validation loss training stops, or its rate halves. 0 is never.
    patience: int
    halve_after: int = 0
    report_every: int = 1
    # For the numbers that are learned from the target, if they need scaling.
    scaler: Any = None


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
