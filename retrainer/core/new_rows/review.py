"""Judges a completed check job's rows, given what earlier checks found and what a person has accepted."""

import math
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import numpy as np

from retrainer.core.gate import degradation
from retrainer.core.gate.degradation import LiveScore, has_degraded
from retrainer.core.gate.holdout import Array
from retrainer.core.gate.objective import built_in_metric
from retrainer.core.gate.rivals import line_of, reference_of
from retrainer.core.gate.thresholds import THRESHOLDS
from retrainer.core.new_rows.batch import CheckedRows, Scored, batch_from
from retrainer.core.new_rows.findings import findings_in
from retrainer.core.new_rows.job_tags import ACCEPTED_BY_TAG, FLAGGED_TAG, is_accepted
from retrainer.core.new_rows.series import review_series
from retrainer.core.records import (
    ChampionOnNewRows,
    Dataset,
    Finding,
    Job,
    Lineage,
    ModelVersion,
    NewRows,
    original,
)
from retrainer.core.records.formatting import describe_metric, rounded
from retrainer.core.spec import Spec
from retrainer.core.workspace.protocols import Jobs, outputs_of_job
from retrainer.programs.checks.evidence import Evidence
from retrainer.programs.common.errors import listed
from retrainer.programs.metrics.table import metric_named
from retrainer.programs.monitoring.live_score import live_score


def review(jobs: Jobs, spec: Spec, data: Dataset, job: Job, versions: Sequence[ModelVersion]) -> NewRows:
    """Changes nothing. The findings leave out those of checks that the spec ignores."""
    version, champion = versions[-1], (reference := reference_of(versions)).lineage
    assert champion is not None
    checks = _checks_since(jobs, job, original(reference, versions))
    if data.series:
        return review_series(jobs, spec, checks, version)
    metric, batch = built_in_metric(spec, champion.data), _load(jobs, job, champion, data)

    accepted = [_load(jobs, each, champion, data) for each in checks if is_accepted(each, version)]
    waved = np.isin(batch.ids(), np.concatenate([np.zeros(0, np.uint64), *(each.ids() for each in accepted)]))
    found = findings_in(batch, np.flatnonzero(~waved), champion.data)
    # An earlier bad batch is tested by itself again, however many good rows have followed it.
    for earlier in (each for each in checks if FLAGGED_TAG in each.tags and each.name != job.name):
        if any(each.check == "new_labels" for each in found) or waved.all():
            break
        its_rows = _rows_of(_load(jobs, earlier, champion, data), batch)
        for again in findings_in(batch, np.flatnonzero(its_rows & ~waved), champion.data):
            if not any(each.check == again.check and each.harmful >= again.harmful for each in found):
                found.append(again)

    # A leak in all the data has been reported already.
    known = {*data.leaks, *champion.data.leaks}
    known |= {name for each in accepted for name in each.summary["leaks"]}
    if leaks := [name for name in batch.summary["leaks"] if name not in known]:
        text = (
            f"In some of the rows, {champion.data.preparation.target!r} follows almost exactly from "
            f"{listed(leaks)}, a likely leak. Add columns that are known only after the outcome to data.drop."
        )
        found.append(Finding(check="leaks", text=text))

    if (vanished := batch.summary.get("vanished")) and not is_accepted(job, version):
        name, then = max(vanished, key=vanished.get), champion.data.rows
        text = (
            f"The data has {data.rows:,} rows with a target, where the champion's had {then:,}. "
            f"All the rows of {vanished[name]:,} of the values of {name!r} have vanished."
        )
        found.append(Finding(check="row_count", text=text))

    standing, unseen = dict[str, Any](), ~batch.revised
    # With a feature filled in, the score would not be the champion's own.
    if batch.new and batch.reference and unseen.any() and not batch.summary["filled"]:
        # These rows are scored with no weights and by no function, so the floor would be on another scale.
        live, before = (score_of(each, metric) for each in (batch.new.at(unseen), batch.reference))
        alike = live.metric == metric and not (spec.promote.function or data.preparation.weight)
        floor, whose = (
            spec.promote.floor if alike else None,
            None if reference == version else reference.version,
        )
        standing = standing_of(live, before, batch.summary["appended"], floor, _passed(versions), whose)
    return NewRows(
        job=job.name,
        rows=batch.summary["rows"],
        accepted=bool(waved.any()) or is_accepted(job, version),
        accepted_by=next(
            (each.tags.get(ACCEPTED_BY_TAG, "") for each in checks[::-1] if is_accepted(each, version)), ""
        ),
        findings=tuple(each for each in found if getattr(spec.data.checks, each.check) != "ignore"),
        drift=batch.summary.get("drift", {}),
        leaks=batch.summary["leaks"],
        **standing,
    )


def _load(jobs: Jobs, job: Job, champion: Lineage, data: Dataset) -> CheckedRows:
    with outputs_of_job(jobs, job.name) as folder:
        return batch_from(Evidence.read(folder), classes=champion.data.task == "classification", stakes=data)


def _rows_of(earlier: CheckedRows, batch: CheckedRows) -> Array:
    """Which of the batch's rows an earlier one had, whatever their labels were."""
    if earlier.summary["filled"] == batch.summary["filled"] or not len(earlier.marks):
        return np.isin(batch.ids("features_id"), earlier.ids("features_id"))
    # Dropping a column has changed every id.
    return np.isin(batch.times, earlier.times)


def _checks_since(jobs: Jobs, job: Job, version: ModelVersion) -> list[Job]:
    """The completed checks in which that version predicted, oldest first. `job` is among them."""
    entries = [e for e in jobs.list(job.pipeline) if e.step == "check" and e.created >= version.created]
    others = filter(None, (jobs.get(each.name) for each in entries if each.name != job.name))
    same = [each for each in others if each.parts | {"dataset": ""} == job.parts | {"dataset": ""}]
    return [*(each for each in same if each.status == "completed" and not each.expired), job]


def _passed(versions: Sequence[ModelVersion]) -> list[NewRows]:
    """The checks with nothing wrong that led to the champion, since a person last accepted a change."""
    lineages = (each.lineage for each in line_of(versions))
    checks = (each.data.new_rows for each in lineages if each and not each.provisional)
    return [
        each for each in takewhile(lambda each: not each.accepted, filter(None, checks)) if not each.findings
    ][::-1]


def standing_of(
    live: LiveScore,
    before: LiveScore,
    rows: int,
    floor: float | None,
    earlier: Sequence[NewRows],
    version: int | None = None,
) -> dict[str, Any]:
    """Fields of `NewRows`. `before` is on its holdout, and `earlier` are the checks that led to it."""
    if live.score is None or before.score is None:
        return {}
    known = [(e.champion, e.skill) for e in earlier if e.champion and e.skill is not None]
    record = [(each.score, skill) for each, skill in known if each.metric == live.metric]
    usual = degradation.expected_from_record(live.metric, record)
    usual = usual or degradation.expected_from_holdout(live.metric, before.score, before.skill())
    expected, why = usual.score if usual else before.score, ""
    if usual and has_degraded(live, usual, None):
        source = "earlier periods" if usual.from_record else "its holdout"
        why = f"where {rounded(expected)} was expected from {source}"
    elif has_degraded(live, None, floor):
        why = f"which misses promote.floor ({floor:g})"
    who = f"Version {version}" if version else "The champion"
    scored = f"{describe_metric(live.metric)} {rounded(live.score)} on the {rows:,} new rows"
    facts = {"rows": rows, "score": live.score, "expected": expected, "metric": live.metric}
    return {
        "champion": ChampionOnNewRows.model_validate(facts | {"degraded": bool(why), "version": version}),
        "skill": live.skill() if math.isfinite(live.skill()) and live.rows >= THRESHOLDS.min_rows else None,
        "notice": why and f"{who} has degraded: it scores {scored}, {why}.",
    }


def score_of(scored: Scored, metric: str) -> LiveScore:
    found = live_score(scored.holdout.with_predictions(scored.predictions), metric_named(metric)) or {}
    known = {name: value for name, value in found.items() if name not in ("low", "high")}
    return LiveScore(**known) if found else LiveScore(metric, len(scored.truth))
