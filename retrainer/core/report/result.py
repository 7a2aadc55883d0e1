"""Puts a run's result together."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from pathlib import Path

from retrainer.core.code.model_modules import files_carried
from retrainer.core.jobs.attempts import FIRST_SWEEP
from retrainer.core.records import (
    Job,
    ModelVersion,
    Promotion,
    Status,
    original,
)
from retrainer.core.records.formatting import describe_split
from retrainer.core.records.results import DataSummary, JobSummary, ModelSummary, RunResult, trials_of
from retrainer.core.spec import Spec
from retrainer.programs.common.errors import listed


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
        notices.append(" ".join(harmful if new_rows.rows is None else [*harmful, accept]))
    notices += () if days is None or promotion.outcome == "promoted" else _age_notices(spec, days)
    return RunResult(
        outcome=promotion.outcome,
        reason=promotion.reason,
        rule=verdict.rule,
        details=tuple(details),
        rival=verdict.rival,
        baseline=verdict.baseline,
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


def _usage(job: Job) -> dict[str, float]:
    each = [job.usage, *(trial.usage for trial in job.trials)]
    return {name: max(usage.get(name, 0) for usage in each) for one in each for name in one}


def _age_notices(spec: Spec, days: float) -> tuple[str, ...]:
    if (limit := spec.promote.warn_after_days) is None or days <= limit:
        return ()
    return (f"The champion is {days:.1f} days old, which is over promote.warn_after_days ({limit:g}).",)
