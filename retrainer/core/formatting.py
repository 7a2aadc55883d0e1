"""One-line descriptions of records, shared by the plan, the live display and Prefect's logs."""

import re
from collections.abc import Mapping
from datetime import datetime, timedelta

from retrainer.core.backends import BACKENDS
from retrainer.core.evaluation.challenger import winner
from retrainer.core.records import (
    Approval,
    Compute,
    Connection,
    Dataset,
    Environment,
    Lineage,
    SplitRule,
    Verdict,
    Work,
)
from retrainer.training.common.errors import listed


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def without_secrets(text: str) -> str:
    """Each URL less its password and its query, which may be a signature."""
    return re.sub(
        r"(://[^\s?\"']*)\?[^\s\"']+", r"\1?****", re.sub(r"://[^/@\s]*:[^/@\s]*@", "://****@", text)
    )


def describe_inputs(inputs: Mapping[str, object]) -> str:
    return ", ".join(f"{name}={f'{v:.4g}' if isinstance(v, float) else v}" for name, v in inputs.items())


def describe_time(value: float, *, dated: bool) -> str:
    """A value of a time column, which for dates is in seconds since 1970."""
    if not dated:
        return f"{value:.15g}"
    return f"{datetime(1970, 1, 1) + timedelta(seconds=value):%Y-%m-%d %H:%M}".removesuffix(" 00:00")


def describe_data(data: Dataset) -> str:
    if data.task is None:
        return f"a {'folder' if data.is_folder else 'file'} with no target, passed whole"
    return (
        f"{data.task} of {data.preparation.target}; "
        f"{data.train_rows:,} rows to train on, {data.holdout_rows:,} held out"
        + (f"; {data.new_rows.rows:,} new" if data.new_rows and data.new_rows.rows is not None else "")
    )


def describe_environment(environment: Environment) -> str:
    if environment.reference:
        return (
            f"{environment.reference} ({'exists' if environment.reused else 'new; its first job builds it'})"
        )
    if not environment.built:
        return f"the current interpreter (Python {environment.python})"
    return f"{'built earlier' if environment.reused else 'built'} (Python {environment.python})"


def describe_compute(compute: Compute) -> str:
    machines = [compute.size or "", "spot" if compute.spot else "", "" if compute.reused else "new"]
    at_once = (
        []
        if compute.type in ("serverless", "kubernetes")
        else [f"{counted(compute.max_jobs, 'job')} at a time"]
    )
    text = ", ".join(filter(None, [compute.name, *machines, *at_once]))
    if compute.fallback:
        text += (
            f"; after {counted(compute.fallback_after, 'preemption')}, {describe_compute(compute.fallback)}"
        )
    return text


def describe_connection(connection: Connection) -> str:
    return BACKENDS[connection.workspace].describe(connection)


def describe_work(work: Work) -> str:
    text = f"{work.job.name}{' (reused)' if work.reused else ''}"
    sweep = work.request.sweep
    if sweep and (best := winner(work.job.trials, sweep)):
        text += f": best {sweep.metric} {best.score:.4f} in {counted(len(work.job.trials), 'trial')}"
    return text


def describe_score(lineage: Lineage) -> str:
    if lineage.score is None:
        return "not scored"
    return f"{lineage.metric} {lineage.score:.4f}{'' if lineage.data.task else ' (self-reported)'}"


def describe_rows_seen(lineage: Lineage) -> str:
    data = lineage.data
    ends = {"from": data.kept_since, "up to": lineage.trained_until}
    span = [
        f"{word} {describe_time(t, dated=data.time_is_date)}" for word, t in ends.items() if t is not None
    ]
    parts = "the training part and the holdout" if lineage.refit_of else "the training part"
    return f"{' '.join([counted(lineage.trained_rows, 'row'), *span])} ({parts})"


def describe_origin(lineage: Lineage) -> str:
    if lineage.restores:
        return f"restores version {lineage.restores}" + f" ({lineage.note})" * bool(lineage.note)
    if origin := lineage.release:
        return f"by release of {origin.name} version {origin.version}"
    approved = f", and {describe_approval(lineage.approval)}" if lineage.approval else ""
    return "by hand" if lineage.by_hand else f"by the gate{approved}"


def describe_approval(approval: Approval) -> str:
    why = f" ({approval.reason})" * bool(approval.reason)
    return (
        f"{'approved' if approval.approved else 'rejected'} by {approval.by} on {approval.at:%Y-%m-%d}{why}"
    )


def describe_split(rule: SplitRule) -> str:
    groups = f"by {listed(rule.columns)}" if rule.by_key else "by their features"
    if rule.time:
        return f"the newest {rule.window or f'{rule.fraction:.0%} of the time'} by {rule.time!r}"
    return (
        f"the file with version {rule.holdout}"
        if rule.holdout
        else f"{rule.fraction:.0%} of the rows, {groups}"
    )


def describe_holdout(data: Dataset) -> str:
    """Which rows were held out, and when they are from."""
    if data.task is None:
        return "none"
    rule = describe_split(data.preparation.rule)
    ends = {"after": data.trained_until, "up to": data.refit_until}
    span = [
        f"{word} {describe_time(t, dated=data.time_is_date)}" for word, t in ends.items() if t is not None
    ]
    if span:
        return f"{rule}: {counted(data.holdout_rows, 'row')} {', '.join(span)}"
    read = f" of the data as it was on {data.taken:%Y-%m-%d}" if data.taken else ""
    return f"{rule}: {counted(data.holdout_rows, 'row')}{read}"


def describe_scores(verdict: Verdict) -> str:
    kind = "self-reported" if verdict.self_reported else "holdout"
    sides = {"challenger": verdict.challenger, "champion": verdict.champion}
    scores = [f"{side} {score:.4f}" for side, score in sides.items() if score is not None]
    return f"{kind} {verdict.metric}: {', '.join(scores) or 'no score'}"
