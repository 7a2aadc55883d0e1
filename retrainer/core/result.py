"""What a run returns. These keys are the output of `retrainer run --json`."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from pathlib import Path

from pydantic import Field

from retrainer.core.evaluation.challenger import winner
from retrainer.core.formatting import describe_split
from retrainer.core.jobs.attempts import FIRST_SWEEP
from retrainer.core.jobs.model_modules import files_carried
from retrainer.core.records import (
    ChampionOnNewRows,
    Comparison,
    Deployed,
    Ensemble,
    Job,
    ModelVersion,
    Outcome,
    Promotion,
    Record,
    Status,
    Step,
    Work,
    original,
)
from retrainer.core.spec import Spec
from retrainer.core.spec.sections.base import Scalar
from retrainer.training.common.errors import listed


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
        warnings: What the reader and the data checks had to say.
    """

    version: str
    rows: int
    train_rows: int
    holdout_rows: int
    warnings: tuple[str, ...] = ()
    split: str = ""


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
    step: Step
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


def result_of(
    spec: Spec,
    promotion: Promotion,
    versions: Sequence[ModelVersion],
    files: Path | None,
    report: Path,
    ended: datetime,
) -> RunResult:
    """`files` is where the champion's files are on this machine."""
    judgement, champion = promotion.judgement, promotion.champion
    verdict, sweep = judgement.verdict, judgement.sweep
    # A rollback makes no model younger.
    days = max(0, (ended - original(champion, versions).created) / timedelta(days=1)) if champion else None
    jobs = [
        JobSummary(
            name=w.job.name,
            step=w.job.step,
            status=w.job.status,
            reused=w.reused,
            url=w.job.url,
            usage=_usage(w.job),
        )
        for w in judgement.works
    ]
    data, new_rows = judgement.data, judgement.data.new_rows
    if new_rows and new_rows.job:
        status: Status = "failed" if new_rows.rows is None else "completed"
        check = JobSummary(name=new_rows.job, step="check", status=status, reused=new_rows.reused)
        # Not first, where programs look for the training job.
        jobs.insert(2 if sweep else 1, check)
    if data.job:
        jobs.insert(0, JobSummary(name=data.job, step="prepare", status="completed", reused=data.reused))
    # A sweep may change the training job too, by its folds or its default model.
    is_added = sweep and judgement.champion and sweep.why == (FIRST_SWEEP,)
    cause = sweep if sweep and not judgement.training.why else judgement.training
    changes, details = cause.why, list(verdict.details)
    if is_added:
        changes = (
            "a sweep was added",
            *(each for each in changes if each != FIRST_SWEEP and not each.startswith("input folds")),
        )
    if changes:
        details.insert(
            0, f"{'Retrained' if judgement.champion else 'Trained'} because {' and '.join(changes)}."
        )
    carried = files_carried(files, bundled=spec.train.bundled) if files else []
    if carried and promotion.outcome == "promoted":
        details.append(f"The model carries {listed(carried, 30)}.")
    if promotion.outcome in ("inconclusive", "incomparable"):
        details.append(f"To register it anyway: retrainer model promote {judgement.challenger.source}")
    notices = [new_rows.notice] if new_rows and new_rows.notice else []
    if (
        new_rows
        and promotion.outcome != "promoted"
        and (harmful := [f.text for f in new_rows.findings if f.harmful])
    ):
        accept = f"If these rows are right: retrainer run --accept-rows {new_rows.job}"
        notices.append(" ".join(harmful + [accept] * (new_rows.rows is not None)))
    notices += () if days is None or promotion.outcome == "promoted" else _age_notices(spec, days)
    return RunResult(
        outcome=promotion.outcome,
        reason=promotion.reason,
        rule=verdict.rule,
        details=tuple(details),
        rival=verdict.rival,
        comparisons=verdict.comparisons,
        self_reported=verdict.self_reported,
        changes=changes,
        model=champion
        and ModelSummary(name=champion.name, version=champion.version, path=files, uri=champion.uri),
        data=DataSummary.model_validate(data, from_attributes=True).model_copy(
            update={"split": describe_split(data) if data.task else ""}
        ),
        metric=verdict.metric,
        challenger=verdict.challenger,
        champion=verdict.champion,
        source=judgement.challenger.judged.source,
        jobs=tuple(jobs),
        trials=trials_of(sweep) if sweep else (),
        champion_age_days=None if days is None else round(days, 2),
        champion_on_new_rows=new_rows.champion if new_rows else None,
        notices=tuple(notices),
        report=report,
        ended=ended,
        threshold=judgement.challenger.threshold,
        positive=data.positive,
        ensemble=judgement.challenger.ensemble,
    )


def trials_of(work: Work) -> tuple[TrialSummary, ...]:
    best = winner(work.job.trials, work.request.sweep) if work.request.sweep else None
    return tuple(
        TrialSummary(name=t.name, inputs=t.inputs, score=t.score, status=t.status, best=t == best)
        for t in work.job.trials
    )


def _usage(job: Job) -> dict[str, float]:
    each = [job.usage, *(trial.usage for trial in job.trials)]
    return {name: max(usage.get(name, 0) for usage in each) for one in each for name in one}


def _age_notices(spec: Spec, days: float) -> tuple[str, ...]:
    if (limit := spec.promote.warn_after_days) is None or days <= limit:
        return ()
    return (f"The champion is {days:.1f} days old, which is over promote.warn_after_days ({limit:g}).",)
