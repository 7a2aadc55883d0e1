"""One-line descriptions of records, shared by the plan, the live display and Prefect's logs."""

import getpass
import math
import re
from collections.abc import Mapping
from datetime import datetime, timedelta

from retrainer.core.records import (
    Approval,
    ChampionOnNewRows,
    Compute,
    Connection,
    Dataset,
    Environment,
    Lineage,
    LiveRival,
    Verdict,
    Work,
)
from retrainer.core.records.jobs import winner
from retrainer.core.spec.backends import BACKENDS
from retrainer.programs.common.errors import listed
from retrainer.programs.metrics.table import GOALS


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def rounded(score: float) -> str:
    """Three digits, or four from 100 up. A score that is nearly 1 gets as many as show that it is not."""
    if not score or not math.isfinite(score):
        return f"{score:zg}"
    magnitude = math.floor(math.log10(abs(score)))
    places = (3 if magnitude >= 2 else 2) - magnitude
    if 0.999 < score < 1:
        places = min(6, 1 - math.ceil(math.log10(1 - score)))
    return f"{round(score, places):,.{max(0, places)}f}" if -6 < magnitude < 15 else f"{score:.3g}"


def describe_metric(name: str) -> str:
    titles = {
        "roc_auc": "ROC AUC",
        "r2": "R²",
        "brier": "Brier score",
        "f1": "F1",
        "rmse": "RMSE",
        "mae": "MAE",
        "mase": "MASE",
        "wape": "WAPE",
    }
    return titles.get(name) or (name.replace("_", " ") if name in GOALS else name)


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
    what = f"{data.task} of {data.preparation.target}"
    if series := data.series:
        season = f"a season of {series.season:,}" if series.season > 1 else "no season"
        what = (
            f"forecast of {data.preparation.target} for {series.horizon}, in {series.count:,} series "
            f"with rows {series.step} apart and {season}"
        )
    return (
        f"{what}; "
        f"{data.train_rows:,} rows to train on, {data.holdout_rows:,} held out {describe_split(data)}"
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
    return BACKENDS[connection.workspace].title.format(to=connection)


def describe_work(work: Work) -> str:
    text = f"{work.job.name}{' (reused)' if work.reused else ''}"
    sweep = work.request.sweep
    if sweep and (best := winner(work.job.trials, sweep)):
        text += (
            f": best {sweep.metric} {rounded(best.score or 0)} in {counted(len(work.job.trials), 'trial')}"
        )
    return text


def describe_score(lineage: Lineage) -> str:
    if lineage.score is None:
        return "not scored"
    return f"{lineage.metric} {rounded(lineage.score)}{'' if lineage.data.task else ' (self-reported)'}"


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
        return f"restores version {lineage.restores}" + (f" ({lineage.note})" if lineage.note else "")
    if origin := lineage.release:
        return f"by release of {origin.name} version {origin.version}"
    approved = f", and {describe_approval(lineage.approval)}" if lineage.approval else ""
    how = "by force (promote.when: always)" if lineage.forced else "by the gate"
    by_hand = f"by hand ({lineage.note})" if lineage.note else "by hand"
    return by_hand if lineage.by_hand else f"{how}{approved}"


def signed(by: str, reason: str) -> str:
    """Who has decided something, and why, for the record. The default is this process's user."""
    return " ".join(
        ": ".join(filter(None, [f"by {by.strip() or getpass.getuser()}", reason.strip()])).split()
    )


def describe_approval(approval: Approval) -> str:
    why = f" ({approval.reason})" if approval.reason else ""
    return (
        f"{'approved' if approval.approved else 'rejected'} by {approval.by} on {approval.at:%Y-%m-%d}{why}"
    )


def describe_split(data: Dataset) -> str:
    """How the holdout was chosen, in a few words."""
    rule = data.preparation.rule
    if rule.time:
        return f"by time ({rule.time!r})"
    return "by split.path" if rule.holdout else f"by {listed(rule.columns)}" if rule.by_key else "at random"


def describe_rows_judged(data: Dataset, rows: int) -> str:
    """`rows` are those of the holdout that neither model has seen."""
    if time := data.preparation.rule.time:
        return f"the newest {counted(rows, 'row')} by {time!r}"
    unseen = " that neither has seen" if rows < data.holdout_rows else ""
    return f"{counted(rows, 'row')} held out {describe_split(data)}{unseen}"


def describe_holdout(data: Dataset) -> str:
    """Which rows were held out, and when they are from."""
    if data.task is None:
        return "none"
    ends = {"after": data.trained_until, "up to": data.refit_until}
    span = [
        f"{word} {describe_time(t, dated=data.time_is_date)}" for word, t in ends.items() if t is not None
    ]
    read = [f"of the data as it was on {data.taken:%Y-%m-%d}"] if data.taken else []
    return ", ".join([describe_rows_judged(data, data.holdout_rows), *(span or read)])


def describe_standing(found: ChampionOnNewRows) -> str:
    who = f"version {found.version}" if found.version else "the champion"
    scored = f"{describe_metric(found.metric)} {rounded(found.score)}"
    return f"{found.rows:,}; {who} scored {scored} on them, and {rounded(found.expected)} was expected"


def describe_rival(found: LiveRival) -> str:
    who = f"version {found.version}" if found.version else "the waiting challenger"
    is_behind = found.low is not None and found.low > 0
    is_ahead = found.high is not None and found.high < 0
    verdict = "clearly better" if is_ahead else "clearly worse" if is_behind else "no clear difference"
    scores = f"{rounded(found.score)} against the champion's {rounded(found.champion)}"
    return f"On {found.rows:,} live rows, {who} scores {describe_metric(found.metric)} {scores}: {verdict}."


def describe_scores(verdict: Verdict) -> str:
    kind = "self-reported" if verdict.self_reported else "holdout"
    sides = {"challenger": verdict.challenger, "champion": verdict.champion}
    scores = [f"{side} {rounded(score)}" for side, score in sides.items() if score is not None]
    return f"{kind} {verdict.metric}: {', '.join(scores) or 'no score'}"
