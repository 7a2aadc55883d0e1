"""Judges what a check job has found in the new rows of a panel."""

from collections.abc import Iterable, Sequence
from typing import Any

from retrainer.core.new_rows.job_tags import ACCEPTED_BY_TAG, is_accepted
from retrainer.core.records import Finding, Job, ModelVersion, NewRows
from retrainer.core.spec import Spec
from retrainer.core.workspace.protocols import Jobs, summary_of_job

_SHOWN = 3


def review_series(jobs: Jobs, spec: Spec, checks: Sequence[Job], champion: ModelVersion) -> NewRows:
    """`checks` are all since the champion's data, today's last. A fault that was accepted once stays so."""
    job, accepted = checks[-1], [each for each in checks if is_accepted(each, champion)]
    summary, waved = summary_of_job(jobs, job.name), fault_keys(jobs, accepted)
    faults = [each for each in summary["faults"] if each["key"] not in waved]
    return NewRows(
        job=job.name,
        rows=summary["rows"],
        accepted=bool(accepted),
        accepted_by=accepted[-1].tags.get(ACCEPTED_BY_TAG, "") if accepted else "",
        findings=() if spec.data.checks.new_labels == "ignore" else findings_of(faults),
    )


def fault_keys(jobs: Jobs, checks: Iterable[Job]) -> set[str]:
    return {fault["key"] for each in checks for fault in summary_of_job(jobs, each.name)["faults"]}


def findings_of(faults: Sequence[dict[str, Any]]) -> tuple[Finding, ...]:
    """One for each kind of fault."""
    found = []
    for kind in dict.fromkeys(each["kind"] for each in faults):
        texts = [each["text"] for each in faults if each["kind"] == kind]
        more = [f"There are {len(texts) - _SHOWN:,} more such."] if len(texts) > _SHOWN else []
        found.append(Finding(check="new_labels", text=" ".join([*texts[:_SHOWN], *more])))
    return tuple(found)
