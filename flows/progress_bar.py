"""Shows on a run's page how far it has come."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import cast
from uuid import UUID

from prefect import get_run_logger
from prefect.artifacts import create_progress_artifact, update_progress_artifact

from retrainer.core.base.events import Event, StepChanged, listening
from retrainer.core.records.jobs import JobChanged


@contextmanager
def showing_progress(steps: int) -> Iterator[None]:
    """A bar over the steps, and a line in the log whenever a job's state or its count of trials changes."""
    bar: UUID | None = None
    done: set[str] = set()
    said = ""

    def show(event: Event) -> None:
        nonlocal said
        if isinstance(event, StepChanged):
            if event.state == "done":
                done.add(event.step)
            if len(done) == steps:
                move("All steps are done")
            elif event.state == "running":
                move(f"Step {len(done) + 1} of {steps}: {event.step}")
        elif isinstance(event, JobChanged):
            job = event.job
            ended = sum(trial.status not in ("queued", "running") for trial in job.trials)
            trials = f", with {ended} of its trials ended" if ended else ""
            text = f"Job {job.name} is {job.status}{trials}"
            if text != said:
                get_run_logger().info("%s.", text)
            said = text

    def move(description: str) -> None:
        # A picture must not fail a run.
        with suppress(Exception):
            if bar:
                update_progress_artifact(bar, 100 * len(done) / steps, description)

    with suppress(Exception):
        bar = cast(UUID, create_progress_artifact(0, description="Starting"))
    with listening(show):
        yield
