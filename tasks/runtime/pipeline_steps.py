"""Shows the steps of a pipeline job in Prefect, as a graph of tasks that follow them.

The job runs its own steps, so that they outlive the flow. A task tries again when its step does.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from typing import Any

from prefect import get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.states import Cancelled
from prefect.task_runners import ThreadPoolTaskRunner
from prefect.transactions import CommitMode, transaction

from retrainer.core.base.events import Event, listening
from retrainer.core.errors import JobError, TransientError
from retrainer.core.jobs.attempts import MAX_RESTARTS
from retrainer.core.records import Job
from retrainer.core.records.jobs import JobChanged, JobStarted, PipelineRequest, PipelineStep
from retrainer.core.workspace.protocols import Jobs
from retrainer.tasks.runtime.step import is_transient


class _Watched:
    """A pipeline's job, as the task that waits for it has last seen it."""

    def __init__(self, job: Job) -> None:
        self.job, self._is_left, self._changed = job, False, threading.Condition()

    def update(self, job: Job | None) -> None:
        """None says that nobody watches the job any more."""
        with self._changed:
            self.job, self._is_left = job or self.job, job is None
            self._changed.notify_all()

    def next_change(self, name: str, since: PipelineStep) -> PipelineStep | None:
        """None if there will be none."""

        def changed() -> PipelineStep | None:
            return next((each for each in self.job.steps if each.name == name and each != since), None)

        with self._changed:
            self._changed.wait_for(lambda: changed() or self.job.finished or self._is_left)
            return changed()


def _task_for(watched: _Watched, name: str) -> Any:
    def follow() -> Any:
        step: PipelineStep | None = PipelineStep(name=name)
        followed = None
        while step and step.status in ("not_started", "queued", "running"):
            step = watched.next_change(name, step)
            if step and step.job and step.job != followed:
                if followed:
                    raise TransientError(f"Job {followed} was interrupted.", "The step starts again.")
                followed = step.job
                why = f", since {step.why}" if step.why else ""
                get_run_logger().info("%s job %s%s.", "Reusing" if step.reused else "Running", step.job, why)
        if step and step.status == "failed":
            raise JobError(f"Step {name} failed.", f"See `retrainer job logs {watched.job.name}`.")
        return (
            None if step and step.status == "completed" else Cancelled(message="It did not end in this run.")
        )

    policy: dict[str, Any] = {"retries": MAX_RESTARTS, "retry_condition_fn": is_transient}
    return task(name=name, cache_policy=NO_CACHE, persist_result=False, **policy)(follow)


@contextmanager
def steps_as_tasks(jobs: Jobs) -> Iterator[None]:
    """For each pipeline that is waited for inside the block."""
    watching: dict[str, _Watched] = {}

    def start(watched: _Watched, graph: PipelineRequest) -> None:
        runner: ThreadPoolTaskRunner[Any] = ThreadPoolTaskRunner(max_workers=len(graph.steps))
        stack.enter_context(runner)
        # Under a transaction that is still open, one step's failure would mark the others as rolled back.
        with transaction(commit_mode=CommitMode.EAGER):
            committed = copy_context()
        futures: dict[str, Any] = {}
        for name, step in graph.steps.items():
            earlier = [futures[source] for source in dict.fromkeys(each for each, _ in step.links.values())]
            futures[name] = committed.run(runner.submit, _task_for(watched, name), {}, wait_for=earlier)
            stack.callback(futures[name].wait)
        stack.callback(watched.update, None)

    def hear(event: Event) -> None:
        if isinstance(event, JobStarted) and (graph := jobs.request(event.job.name).graph):
            start(watching.setdefault(event.job.name, _Watched(event.job)), graph)
        elif isinstance(event, JobChanged) and event.job.name in watching:
            watching[event.job.name].update(event.job)

    with ExitStack() as stack, listening(hear):
        yield
