"""What monitoring finds. These keys are the output of `retrainer monitor --json`."""

from datetime import date, datetime
from pathlib import Path
from typing import Literal

from pydantic import Field

from retrainer.core.records.base import Record

Health = Literal["ok", "degraded", "suspect_inputs", "no_data"]


class OddColumn(Record):
    """A column of served rows that seems broken.

    Attributes:
        name: The column.
        kind: What is odd about its cells: `blank`, `codes`, `high`, `low`, `outside` (both), `zero`, or
            `impossible` for a part of a date.
        share: The share of such cells, from the first of them to the last.
        usual: Their share in the training data.
        matters: The model relies on the column.
    """

    name: str
    kind: str
    share: float
    usual: float
    matters: bool


class Period(Record):
    """What one version served in one day, week or month.

    Attributes:
        start: The period's first day, in UTC.
        end: The day after its last.
        version: The version of the model.
        status: `ok`, `degraded`, `suspect_inputs`, or `no_data` without a score.
        predicted_rows: How many rows it scored. A key counts once.
        labelled_rows: How many of those have a label.
        labelled_share: The same, as a share.
        partial: The rows that have a label so far are unlike the others, so their score is no verdict.
        metric: What the scores measure.
        score: The live score, if the labels allow one.
        low: The lower end of its 95% interval. None where the rows are too few for one.
        high: The upper end.
        expected: The score that a healthy model has.
        expected_from: `holdout`, or `periods` for the first periods of this and earlier versions.
        scored_rows: How many rows the score comes from.
        chance: The score of the best constant prediction of those rows.
        perfect: The score of perfect predictions, for a function of the user's own.
        goal: Whether more of such a function is better.
        error: The standard error of the lead over that constant.
        columns: The columns that seem broken, the most important first.
        drift: For each input, its distance from 0 to 1 from the training data.
        prediction_drift: The same for the predictions, from those of the holdout.
        beaten: If the champion's predecessor is clearly better up to this period, that in words.
        cut: The spec's `monitor.period` and `monitor.time` when it was measured.
    """

    start: date
    end: date
    version: int
    status: Health = "no_data"
    predicted_rows: int
    labelled_rows: int
    labelled_share: float
    partial: bool = False
    metric: str
    score: float | None = None
    low: float | None = None
    high: float | None = None
    expected: float | None = None
    expected_from: Literal["holdout", "periods"] = "holdout"
    scored_rows: int = 0
    chance: float | None = None
    perfect: float | None = None
    goal: Literal["maximize", "minimize"] | None = None
    error: float | None = None
    columns: tuple[OddColumn, ...] = ()
    drift: dict[str, float] = Field(default_factory=dict)
    prediction_drift: float | None = None
    cut: str = ""
    beaten: str = ""


class LiveRival(Record):
    """Another model, on the labelled rows that the champion has served and that neither was trained on.

    Attributes:
        version: That of the champion's predecessor. None for a challenger that awaits approval.
        challenger: The name of such a challenger.
        metric: What the scores measure.
        score: The rival's score.
        champion: The champion's on the same rows.
        rows: How many those are.
        low: The lower bound of the champion's gain. It holds at a risk of 5%, however often one looks.
        high: The upper bound.
        is_better: The champion is clearly worse, with over 2% more loss.
    """

    version: int | None
    challenger: str = ""
    metric: str
    score: float
    champion: float
    rows: int
    low: float | None
    high: float | None
    is_better: bool


class Measurement(Record):
    """What is in the prediction log. It is the result of `measure_predictions`.

    Attributes:
        periods: Each period and version in the log, not yet judged.
        labels_problem: Why no label could be joined, if none could.
        notes: What else kept rows from being scored.
        job: The job that measured them. Empty if the log is.
        champion: The version that was the champion then.
        rivals: Its predecessor and any waiting challenger, on its rows.
    """

    periods: tuple[Period, ...] = ()
    labels_problem: str = ""
    notes: tuple[str, ...] = ()
    job: str = ""
    champion: int | None = None
    rivals: tuple[LiveRival, ...] = ()


class Alarm(Record):
    """One episode of trouble. People hear of it once.

    Attributes:
        kind: `degraded` or `suspect_inputs`.
        version: The version of the model that it is about.
        period: The first day of the period in which it was found.
        message: What was found, in words.
        columns: For `suspect_inputs`, the broken columns.
        raised: When it was found.
        ended: When it was found to be over.
        retraining: With `monitor.retrain`, the flow run that it started.
    """

    kind: Literal["degraded", "suspect_inputs"]
    version: int
    period: date
    message: str
    columns: tuple[str, ...] = ()
    raised: datetime
    ended: datetime | None = None
    retraining: str | None = None


class MonitorResult(Record):
    """The result of `monitor`, and the output of `retrainer monitor --json`.

    Attributes:
        status: `ok`, `degraded`, `suspect_inputs`, or `no_data` if there is no live score to judge by.
        reason: Why, in words for people.
        champion: The champion's version.
        metric: What the scores measure.
        score: The live score in the newest period that has one.
        expected: What was expected in that period.
        predicted_rows: How many predictions the log holds.
        labelled_rows: How many of those have a label.
        columns: The columns that seem broken in the newest period, the most important first.
        periods: Each period and version, oldest first. They outlast the log.
        alarms: Every episode so far, oldest first.
        notes: What kept rows from being scored.
        ended: When this was found.
        report: The model's history page.
        rivals: The champion's predecessor and any waiting challenger, on the rows that it has served.
        rolled_back_to: With `monitor.rollback`, the version that this run has restored.
        labels_problem: Why no label could be joined, if none could.
    """

    status: Health
    reason: str
    champion: int
    metric: str
    score: float | None = None
    expected: float | None = None
    predicted_rows: int = 0
    labelled_rows: int = 0
    columns: tuple[str, ...] = ()
    periods: tuple[Period, ...] = ()
    alarms: tuple[Alarm, ...] = ()
    notes: tuple[str, ...] = ()
    ended: datetime
    report: Path
    rivals: tuple[LiveRival, ...] = ()
    rolled_back_to: int | None = None
    labels_problem: str = ""

    @property
    def beaten_by(self) -> LiveRival | None:
        """The champion's predecessor, if that is clearly better and the inputs are sound."""
        better = (each for each in self.rivals if each.version and each.is_better)
        is_beaten = any(each.beaten and each.version == self.champion for each in self.periods)
        return next(better, None) if is_beaten and self.status == "degraded" else None
