"""What a run returns. These keys are the output of `retrainer run --json`."""

from datetime import datetime
from pathlib import Path

from pydantic import Field

from retrainer.core.errors import UsageError
from retrainer.core.records import (
    ChampionOnNewRows,
    Comparison,
    Deployed,
    Ensemble,
    Outcome,
    Record,
    Status,
    Work,
)
from retrainer.core.records.data import SeriesFacts
from retrainer.core.records.jobs import winner
from retrainer.core.spec.sections.base import Scalar


class ModelSummary(Record):
    """The champion after a run.

    Attributes:
        name: The model's name, which is the spec's.
        version: Its number in the registry.
        path: Its MLflow folder on this machine. None only if a download from Azure failed.
        uri: The name that the workspace knows it by.
    """

    name: str
    version: int
    path: Path | None
    uri: str = ""


class DataSummary(Record):
    """The data that a run used.

    Attributes:
        version: A hash of the data's bytes.
        rows: How many rows have a target.
        train_rows: How many of those were trained on.
        holdout_rows: How many of those were held out for the gate.
        split: How they were chosen, such as `by time ('day')`, `by 'customer_id'` or `at random`.
        series: For a forecast, what its series are like.
        warnings: What the reader and the data checks had to say.
    """

    version: str
    rows: int
    train_rows: int
    holdout_rows: int
    warnings: tuple[str, ...] = ()
    split: str = ""
    series: SeriesFacts | None = None


class JobSummary(Record):
    """A job that a run started or reused.

    Attributes:
        name: Its name in the workspace.
        step: `prepare`, `check`, `train`, `sweep`, `ensemble`, `score` or `refit`.
        status: `queued`, `running`, `completed`, `failed` or `cancelled`.
        reused: Another run started it.
        url: Its page in Azure ML Studio.
        usage: What it logged of its use of the machine. For a sweep, the highest of its trials.
    """

    name: str
    step: str
    status: Status
    reused: bool
    url: str | None = None
    usage: dict[str, float] = Field(default_factory=dict)


class TrialSummary(Record):
    """One of a sweep's trials.

    Attributes:
        name: The sweep's name, an underscore, and the trial's number.
        inputs: The values that were drawn for it.
        score: Its value of the sweep's metric, on validation rows.
        status: As for a job.
        best: It won the sweep.
    """

    name: str
    inputs: dict[str, Scalar]
    score: float | None
    status: Status
    best: bool


class RunResult(Record):
    """The result of `retrain` and `register_model`, and the output of `retrainer run --json`.

    Attributes:
        outcome: `promoted`, `kept`, `inconclusive`, `incomparable`, `unchanged` or `awaiting_approval`.
        reason: Why, in one sentence.
        rule: The name of the gate's rule that decided. Empty if the gate was not asked.
        details: What else there is to say of the verdict, such as why the run trained.
        changes: What had changed, so that the run trained.
        model: The champion after the run, if there is one.
        data: The data that the run used.
        metric: The metric that decided.
        challenger: The challenger's score on the holdout.
        champion: The score of the model that it faced.
        baseline: For a forecast, the score of seasonal naive on the same rows.
        rival: Which model that was, such as `version 2`, `version 2 before its refit` or `a constant`.
        source: The job or trial that trained the challenger.
        jobs: The jobs that the run started or reused.
        trials: The trials of its sweep.
        comparisons: The gain on the holdout with its interval, and then on its slices.
        self_reported: The scores are what the jobs logged, since the data has no target.
        champion_age_days: How long ago the champion's model was first registered.
        champion_on_new_rows: How the champion that the run began with did on the rows that were new to it.
        notices: What the model's owner should know, whatever the outcome.
        report: The HTML report.
        ended: When the outcome was reached.
        threshold: The probability from which the challenger calls a row positive, if it holds one.
        positive: The positive class, if the data has one.
        ensemble: If the challenger is an ensemble of trials, its members, size and time for one row.
        flow_run: The run's page in Prefect, if its server has one.
        deployed: The endpoints. None for a spec with none.
    """

    outcome: Outcome
    reason: str
    changes: tuple[str, ...]
    model: ModelSummary | None
    data: DataSummary
    metric: str
    challenger: float | None
    champion: float | None
    source: str
    jobs: tuple[JobSummary, ...]
    trials: tuple[TrialSummary, ...]
    comparisons: tuple[Comparison, ...] = ()
    self_reported: bool = False
    champion_age_days: float | None = None
    champion_on_new_rows: ChampionOnNewRows | None = None
    notices: tuple[str, ...] = ()
    report: Path
    ended: datetime
    deployed: Deployed | None = None
    threshold: float | None = None
    positive: str | None = None
    ensemble: Ensemble | None = None
    rule: str = ""
    details: tuple[str, ...] = ()
    rival: str = ""
    baseline: float | None = None
    flow_run: str = ""


def trials_of(work: Work) -> tuple[TrialSummary, ...]:
    best = winner(work.job.trials, work.request.sweep) if work.request.sweep else None
    return tuple(
        TrialSummary(name=t.name, inputs=t.inputs, score=t.score, status=t.status, best=t == best)
        for t in work.job.trials
    )


class IncomparableError(UsageError):
    """The run could replace nothing, for lack of a fair comparison with the champion.

    Attributes:
        result: The run's `RunResult`, whose outcome is `incomparable`.
    """

    result: RunResult
