"""Runs the check job, and acts on its findings as `data.checks` says."""

from collections.abc import Sequence
from dataclasses import replace

from retrainer.core.checks.leaks import leaks_left_behind
from retrainer.core.errors import BuildError, JobError, RetrainerError, RowsStoppedError
from retrainer.core.evaluation.comparability import is_overtaken, why_another_target
from retrainer.core.evaluation.rivals import reference_of
from retrainer.core.jobs.attempts import conditions_of, decide, history_of, submit_or_attach
from retrainer.core.jobs.code_snapshot import bundled_code
from retrainer.core.jobs.fingerprint import job_name
from retrainer.core.jobs.polling import wait_for_job
from retrainer.core.new_rows.job_tags import FLAGGED_TAG
from retrainer.core.new_rows.request import checking_request
from retrainer.core.records import Dataset, Finding, Lineage, ModelVersion, NewRows, Run
from retrainer.core.spec import Spec
from retrainer.core.workspace import Workspace


def champion_to_check_with(spec: Spec, data: Dataset, versions: Sequence[ModelVersion]) -> Lineage | None:
    """None if there is nothing to check, or no champion that could say anything about these rows."""
    champion = versions[-1].lineage if versions else None
    if (
        champion is None
        or champion.release
        or not spec.checks_new_rows
        or champion.data.version == data.version
    ):
        return None
    # Release 0.1.0 prepared data that has no record of leaks, and a rerun on it must pay for no job.
    unfit = (
        data.leaks is None
        or why_another_target(champion.data, data)
        or leaks_left_behind(champion.data, data)
    )
    return None if unfit or is_overtaken(data, versions) else reference_of(versions).lineage


def check_new_rows(
    workspace: Workspace, spec: Spec, data: Dataset, versions: Sequence[ModelVersion], run: Run
) -> NewRows | None:
    """Has the champion predict the new rows in a job, or reuses the job that has. Stops nothing."""
    if (champion := champion_to_check_with(spec, data, versions)) is None:
        return None
    resources, jobs = workspace.resources, workspace.jobs
    try:
        environment = resources.restore_environment(champion.environment)
    except BuildError as error:
        return _unchecked("", error)
    resources.ensure_code(code := bundled_code())
    request = checking_request(
        spec, champion, data, code.version, environment, resources.ensure_compute(spec)
    )
    # The same rows give the same result, so force only lifts the cap on failures.
    refused = decide(history_of(jobs, request), conditions_of(request), Run(run.id)).action == "refuse"
    try:
        work = wait_for_job(
            jobs, submit_or_attach(jobs, request, replace(run, force=run.force and refused)), run
        )
    except JobError as error:
        last = next(reversed(history_of(jobs, request)), None)
        if last and last.was_prevented:
            raise
        return _unchecked(last.name if last else job_name(request, 1), error)
    # Imported here because NumPy and pandas are slow to load.
    from retrainer.core.new_rows.review import review

    found = review(jobs, spec, data, work.job, versions)
    if found.findings and FLAGGED_TAG not in work.job.tags:
        jobs.tag(work.job.name, {FLAGGED_TAG: run.id})
    return found.model_copy(update={"reused": work.reused, "job_seconds": work.job.seconds or 0})


def _unchecked(job: str, error: RetrainerError) -> NewRows:
    text = f"The new rows could not be checked. {error.cause}"
    return NewRows(job=job, findings=(Finding(check="new_inputs", text=text, harmful=True),))


def enforce(spec: Spec, found: NewRows | None) -> list[str]:
    """The warnings to show. Raises RowsStoppedError if a check stops the run."""
    if found is None:
        return []
    texts = [each.text for each in found.findings]
    if any(getattr(spec.data.checks, each.check) in ("stop", "auto") for each in found.findings):
        raise RowsStoppedError.of(" ".join(texts), found.job if found.rows is not None else None)
    return texts
