"""What the gate finds, and what comes of a person's decision."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from retrainer.core.records.base import Record, VersionedRecord
from retrainer.core.records.data import Dataset
from retrainer.core.records.endpoints import Deployed
from retrainer.core.records.jobs import Work
from retrainer.core.records.models import Approval, Lineage, ModelVersion

Outcome = Literal["promoted", "kept", "inconclusive", "incomparable", "unchanged", "awaiting_approval"]
Action = Literal["approve", "reject", "roll back"]


class Comparison(Record):
    """Two models on the same rows.

    Attributes:
        label: Which rows these are.
        rows: How many there are.
        challenger: The challenger's score.
        rival: The score of the champion, or for a first model of a constant.
        gain: The difference. It is positive if the challenger is better, whatever the metric.
        low: The lower end of the gain's interval. None where the rows are too few for one.
        high: The upper end.
        shortage: Why the rows are too few to trust the interval, if they are.
    """

    label: str
    rows: int
    challenger: float
    rival: float
    gain: float
    low: float | None
    high: float | None
    shortage: str = ""


class Verdict(Record):
    """What the gate decided, and why.

    Attributes:
        outcome: `promoted`, `kept`, `inconclusive`, `incomparable` or `unchanged`.
        reason: Why, in one sentence.
        rule: The name of the gate's rule that decided. Empty if the gate was not asked.
        details: What else there is to say of the verdict.
        rival: What the challenger was compared with, such as `version 2 before its refit`.
        metric: The metric that decided.
        challenger: The challenger's score, if it has one.
        champion: The rival's score, if that is a model.
        baseline: For a forecast, the score of seasonal naive.
        comparisons: On the holdout, and then on its slices.
        self_reported: The scores are what the jobs logged, since the data has no target.
    """

    outcome: Outcome
    reason: str
    metric: str
    challenger: float | None = None
    champion: float | None = None
    comparisons: tuple[Comparison, ...] = ()
    self_reported: bool = False
    rule: str = ""
    details: tuple[str, ...] = ()
    rival: str = ""
    baseline: float | None = None


class Group(Record):
    """The held-out rows that share a value, or a band of numbers. A measure is None where it is undefined."""

    label: str
    rows: int
    measures: dict[str, float | None]


class Gap(Record):
    """Between the groups that are furthest apart on one measure."""

    size: float
    highest: str
    lowest: str


class SliceTable(Record):
    """How the challenger does on each group of one column in `promote.slices`."""

    column: str
    groups: list[Group]
    gaps: dict[str, Gap]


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
    # Held-out pictures, each with its `path`, a `jpeg` in Base64, the `truth` and the `prediction`.
    mistakes: list[dict[str, str]] = Field(default_factory=list)
    # The class that the curves are for. Empty where they are for all classes, pooled.
    positive: str = ""
    # The thresholds that were tried, and at each the challenger's cost, or its precision and recall.
    thresholds: list[float] = Field(default_factory=list)
    by_threshold: dict[str, list[float]] = Field(default_factory=dict)
    # For each model: the mean probability of each tenth of the rows, and the share that was positive.
    calibration: dict[str, tuple[list[float], list[float]]] = Field(default_factory=dict)
    # The rows that only the challenger gets right, those that only the champion does, and all rows.
    changed: tuple[int, int, int] | None = None
    slices: list[SliceTable] = Field(default_factory=list)
    # For a forecast, by its title: a series' values, and the forecast of its held-out rows.
    series: dict[str, dict[str, list[Any]]] = Field(default_factory=dict)


class Judgement(Record):
    """A verdict, with all that is needed to act on it. It is the result of `gate`.

    Attributes:
        verdict: The outcome, its reason and the scores.
        challenger: The model that was judged, as it would be registered.
        champion: The champion when the verdict was reached.
        data: The data that it was judged on.
        training: The training job.
        sweep: The sweep, if the spec has one.
        scoring: The scoring jobs, the challenger's first. Empty if none was needed.
        exhibits: What the report's plots are drawn from.
        rival: The version that the challenger faced.
        refit: In time order, the job that fitted a winning challenger on all the rows.
        replaced: The jobs of a forecast that lost to seasonal naive, which then took its place.
    """

    verdict: Verdict
    challenger: Lineage
    champion: ModelVersion | None
    data: Dataset
    training: Work
    sweep: Work | None
    scoring: tuple[Work, ...] = ()
    exhibits: PlotData = PlotData()
    rival: ModelVersion | None = None
    refit: Work | None = None
    replaced: tuple[Work, ...] = ()

    @property
    def works(self) -> list[Work]:
        """Every job from training on."""
        ensemble = self.sweep.ensemble if self.sweep else None
        works = (*self.replaced, self.training, self.sweep, ensemble, *self.scoring, self.refit)
        return [work for work in works if work]


class Promotion(Record):
    """What came of acting on a judgement.

    Attributes:
        judgement: The judgement that was acted on.
        outcome: The verdict's, or `unchanged` if another run has already acted on the same one.
        reason: Why, in words.
        champion: The champion afterwards.
        repeated: An earlier run has told people of this outcome.
    """

    judgement: Judgement
    outcome: Outcome
    reason: str
    champion: ModelVersion | None
    repeated: bool = False


class Candidate(VersionedRecord):
    """A challenger that passed the gate against the version `champion`. `decision` is stored apart."""

    number: int = 0
    lineage: Lineage
    champion: int | None
    asked: datetime
    decision: Approval | None = None
    # The gate has judged the challenger before this one again, and turned it down.
    withdrawn: bool = False

    @property
    def name(self) -> str:
        """What the run's result calls it."""
        return self.lineage.judged.source

    @property
    def key(self) -> str:
        return f"{self.number}.{self.lineage.source}"


class Decided(Record):
    """The result of `decide`, and the output of `model approve --json` and `model reject --json`.

    Attributes:
        action: `approve`, `reject` or `roll back`.
        message: What was done, in words for people.
        version: The champion afterwards, if there is one.
        added: This call registered that version.
        challenger: The job or trial whose model was approved or rejected.
        approval: Who approved or rejected it, when and why.
        deployed: The endpoints that were made to serve the champion.
    """

    action: Action
    message: str
    version: int | None
    added: bool = False
    challenger: str | None = None
    approval: Approval | None = None
    deployed: Deployed | None = None
