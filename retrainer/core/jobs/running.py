"""The one way in which a run starts a job of any kind."""

from collections.abc import Iterator
from dataclasses import replace

from retrainer.core.base.events import LifecycleStep, Note, emit
from retrainer.core.code.snapshot import bundled_code
from retrainer.core.errors import JobError
from retrainer.core.jobs.attempts import conditions_of, history_of, next_attempt, submit_or_attach
from retrainer.core.jobs.budget import with_limits
from retrainer.core.jobs.context import RunContext
from retrainer.core.jobs.kinds.pipeline import codes_of
from retrainer.core.jobs.polling import wait_for_job
from retrainer.core.jobs.table import JOB_KINDS, kinds_of_a_run
from retrainer.core.records import Code, JobRequest, Run, Work


def run_step(context: RunContext, step: LifecycleStep) -> None:
    """Runs the jobs that this step pays for, in the table's order, and adds them to `context.completed`."""
    for kind in kinds_of_a_run(context.spec, timed=bool(context.data.preparation.rule.time)):
        if kind.step != step or kind.on_demand or (request := kind.request(context)) is None:
            continue
        kind.before(context, request)
        try:
            context.completed[kind.name] = work = run_job(context, request)
        except JobError as error:
            if context.was_prevented or not kind.without_it:
                raise
            emit(Note(f"{kind.without_it} {error.cause}"))
        else:
            kind.accept(context, work)


def run_job(context: RunContext, request: JobRequest) -> Work:
    """The completed job that does this work, whether it is new or not. Raises JobError if there is none."""
    kind, jobs, resources = JOB_KINDS[request.step], context.workspace.jobs, context.workspace.resources
    wanted = {each.code for each in (request, *request.step_requests)}
    for code in _known_code(context):
        if code.version in wanted:
            resources.ensure_code(code)
        if not (wanted := wanted - {code.version}):
            break
    if context.run.force:
        request = request.rerunning_steps()
    if kind.runs_a_model:
        request = request.model_copy(
            update={"environment": resources.restore_environment(request.environment)}
        )
    request = with_limits(request, context.spec)
    work = submit_or_attach(jobs, request, run_for(context, request), names_changes=kind.names_changes)
    try:
        work = wait_for_job(jobs, work, context.run)
    except JobError:
        work = work.model_copy(update={"job": jobs.get(work.job.name) or work.job})
        raise
    finally:
        context.asked.append(work)
    return work


def _known_code(context: RunContext) -> Iterator[Code]:
    yield bundled_code()
    yield context.code
    yield from codes_of(context.spec)


def run_for(context: RunContext, request: JobRequest) -> Run:
    """The run, without its force where that would only repeat a result, and with it where a file asks."""
    run, unforced = context.run, replace(context.run, force=False)
    if request.volatile and not run.force:
        history = history_of(context.workspace.jobs, request)
        return replace(run, force=bool(history) and history[-1].status == "completed")
    if not (run.force and JOB_KINDS[request.step].deterministic):
        return run
    history = history_of(context.workspace.jobs, request)
    return run if next_attempt(history, conditions_of(request), unforced).action == "refuse" else unforced
