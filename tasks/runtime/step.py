"""What makes a function a lifecycle step: its retry policy, and reporting to Prefect and the display."""

import functools
import time
import uuid
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from prefect import Task, get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State
from prefect.runtime import flow_run, task_run
from prefect.settings import get_current_settings

from retrainer.core.base.events import SUBJECTS, Event, Note, Output, StepChanged, emit, listening
from retrainer.core.errors import RetrainerError, TransientError, explained
from retrainer.core.records.jobs import JobStarted
from retrainer.tasks.runtime import log_failures_once

P = ParamSpec("P")
R = TypeVar("R")

RETRY_DELAYS: list[float] = [1, 4, 15]

log_failures_once.install()


def step(name: str, describe: Callable[[Any], str]) -> Callable[[Callable[P, R]], Task[P, R]]:
    """Makes a function a Prefect task that retries transient errors. `describe` words its result."""

    # Prefect and the report get plain text, also for a LifecycleStep.
    name = str(name)

    def decorate(function: Callable[P, R]) -> Task[P, R]:
        @functools.wraps(function)
        def reported(*args: P.args, **kwargs: P.kwargs) -> R:
            with listening(log_to_prefect):
                emit(StepChanged(name, "running"))
                began, seconds = time.monotonic(), step_seconds()
                try:
                    with explained():
                        result = function(*args, **kwargs)
                except BaseException as error:
                    again = isinstance(error, TransientError) and task_run.run_count <= len(RETRY_DELAYS)
                    emit(StepChanged(name, "failed", f"{error.args[0]} Trying again." if again else ""))
                    if isinstance(error, RetrainerError) and not again:
                        get_run_logger().exception("%s", error)
                    raise
                finally:
                    seconds[name] = seconds.get(name, 0) + time.monotonic() - began
                emit(StepChanged(name, "done", describe(result)))
                return result

        return task(
            name=name.replace(" ", "-"),
            # The workspace knows what is done. A cache would answer for a file that has since changed.
            cache_policy=NO_CACHE,
            persist_result=False,
            retries=len(RETRY_DELAYS),
            retry_delay_seconds=RETRY_DELAYS,
            retry_jitter_factor=0.5,
            retry_condition_fn=is_transient,
        )(reported)

    return decorate


def run_id() -> str:
    """The flow run's id. A task that is called outside a flow is a run by itself."""
    return str(flow_run.id or task_run.id or uuid.uuid4())


def flow_run_url() -> str | None:
    """The flow run's page. A temporary server has none to come back to."""
    return flow_run.ui_url if get_current_settings().server.ui.enabled else None


def step_seconds() -> dict[str, float]:
    """How long each step of this flow run has taken in this process."""
    return _seconds_of(run_id())


@functools.lru_cache(maxsize=100)
def _seconds_of(_run: str) -> dict[str, float]:
    return {}


def is_transient(_task: Any, _task_run: Any, state: State[Any]) -> bool:
    return isinstance(state.data, TransientError)


def log_to_prefect(event: Event) -> None:
    """Writes an event to the Prefect log of the current task or flow."""
    logger = get_run_logger()
    if isinstance(event, Note):
        logger.warning("%s", event.text)
    elif isinstance(event, Output):
        logger.info("%s", event.text[-50_000:].rstrip())
    elif isinstance(event, JobStarted) and event.job.url:
        logger.info("Job %s in Studio: %s", event.job.name, event.job.url)
    elif isinstance(event, StepChanged) and event.detail:
        logger.info("%s: %s", SUBJECTS.get(event.step, event.step.capitalize()), event.detail)
