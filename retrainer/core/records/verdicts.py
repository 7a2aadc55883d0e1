"""What the gate finds."""

from typing import Literal

from pydantic import Field

from retrainer.core.records.base import Record
from retrainer.core.records.data import Dataset
from retrainer.core.records.jobs import Work
from retrainer.core.records.models import Lineage, ModelVersion

Outcome = Literal["promoted", "kept", "inconclusive", "incomparable", "unchanged"]


class Comparison(Record):
    """Two models on the same rows. The challenger's gain is positive if it is better, whatever the metric."""

    label: str
    rows: int
    challenger: float
    rival: float
    gain: float
    # None where the rows are too few for an interval.
    low: float | None
    high: float | None
    # Why the rows are too few to trust the interval, if they are.
    shortage: str = ""


class Verdict(Record):
    outcome: Outcome
    reason: str
    metric: str
    challenger: float | None = None
    champion: float | None = None
    # On the holdout, then on its new rows and its slices. A first model's rival is a constant.
    comparisons: tuple[Comparison, ...] = ()
    self_reported: bool = False
    on_new_rows: bool = False


class PlotData(Record):
    """What the report's plots are drawn from."""

    # For each model: false and true positive rates.
    roc: dict[str, tuple[list[float], list[float]]] = Field(default_factory=dict)
    classes: list[str] = Field(default_factory=list)
    confusion: list[list[int]] = Field(default_factory=list)
    # Predicted values, and the truth less those.
    residuals: tuple[list[float], list[float]] | None = None
    importance: dict[str, float] = Field(default_factory=dict)
    importance_measure: str = ""


class Judgement(Record):
    """A verdict, with all that is needed to act on it."""

    verdict: Verdict
    challenger: Lineage
    champion: ModelVersion | None
    data: Dataset
    training: Work
    sweep: Work | None
    scoring: tuple[Work, ...] = ()
    exhibits: PlotData = PlotData()
    # The champion that the challenger faced.
    rival: ModelVersion | None = None


class Promotion(Record):
    """What came of acting on a judgement.

    Attributes:
        judgement: The judgement that was acted on.
        outcome: The verdict's, or `unchanged` if another run has already acted on the same one.
        reason: Why, in words.
        champion: The champion afterwards.
    """

    judgement: Judgement
    outcome: Outcome
    reason: str
    champion: ModelVersion | None
