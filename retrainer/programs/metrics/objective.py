"""What the model's owner has said a good model is, as a bundled trainer is told of it."""

from __future__ import annotations

import base64
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass

from .table import Goal


@dataclass(frozen=True)
class OwnMetric:
    """A user's function.

    Attributes:
        name: The module and the function, as in `metrics.profit`.
        goal: Whether more is better.
        source: The module's text.
    """

    name: str
    goal: Goal
    source: str


@dataclass(frozen=True)
class Objective:
    """The defaults are those of a spec that says nothing of this.

    Attributes:
        positive: The positive class, which a threshold needs. With None it is the last of two.
        costs: Those of a false negative and of a false positive.
        threshold: The metric to choose a threshold for, or the threshold itself.
        balance: Among several classes, the metric for which the rarer ones are favoured.
        median: A quantity is judged by its absolute error, which the median makes least.
        function: The metric of a sweep that ranks its trials by a function.
        logged_only: Only the logged scores depend on it, so it is no part of a fingerprint or a checkpoint.
    """

    positive: str | None = None
    costs: Sequence[float] | None = None
    threshold: str | float | None = None
    function: OwnMetric | None = None
    logged_only: bool | None = None
    balance: str | None = None
    median: bool | None = None

    def packed(self) -> str:
        """One plain word, since it may hold source code and passes through a shell."""
        given = {name: value for name, value in asdict(self).items() if value is not None}
        return base64.urlsafe_b64encode(json.dumps(given).encode()).decode()


def unpack_objective(word: str) -> Objective:
    given = json.loads(base64.urlsafe_b64decode(word))
    function = given.pop("function", None)
    return Objective(**given, function=function and OwnMetric(**function))
