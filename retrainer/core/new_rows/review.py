"""Judges a completed check job's rows, given what earlier checks found and what a person has accepted."""

import tempfile
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np

from retrainer.core.evaluation.holdout import Array
from retrainer.core.evaluation.rivals import line_of, reference_of
from retrainer.core.jobs.objective import built_in_metric
from retrainer.core.new_rows.batch import Batch, batch_from
from retrainer.core.new_rows.findings import findings_in
from retrainer.core.new_rows.job_tags import ACCEPTED_BY_TAG, FLAGGED_TAG, is_accepted
from retrainer.core.new_rows.standing import score_of, standing_of
from retrainer.core.records import Dataset, Finding, Job, Lineage, ModelVersion, NewRows, original
from retrainer.core.spec import Spec
from retrainer.core.workspace import Jobs
from retrainer.training.checks.evidence import Evidence
from retrainer.training.common.errors import listed


def review(jobs: Jobs, spec: Spec, data: Dataset, job: Job, versions: Sequence[ModelVersion]) -> NewRows:
    """Changes nothing. The findings leave out those of checks that the spec ignores."""
    version, champion = versions[-1], (reference := reference_of(versions)).lineage
    assert champion is not None
    metric = built_in_metric(spec, champion.data)
    batch, checks = _load(jobs, job, champion, data), _checks_since(jobs, job, original(reference, versions))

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
    known = {*(data.leaks or ()), *(champion.data.leaks or ())}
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


def _load(jobs: Jobs, job: Job, champion: Lineage, data: Dataset) -> Batch:
    with tempfile.TemporaryDirectory() as scratch:
        jobs.download(job.name, "predictions", Path(scratch))
        return batch_from(
            Evidence.read(Path(scratch)), classes=champion.data.task == "classification", stakes=data
        )


def _rows_of(earlier: Batch, batch: Batch) -> Array:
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
