"""The lifecycle's steps, and what a run says while it works. The caller decides where it is shown."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal


class Event:
    """Anything that a listener may hear."""


@dataclass(frozen=True)
class StepChanged(Event):
    step: str
    state: Literal["running", "done", "failed"]
    detail: str = ""


@dataclass(frozen=True)
class Output(Event):
    """New lines of a job's or a build's log."""

    text: str


@dataclass(frozen=True)
class Note(Event):
    """Something the user should know, which does not stop the run."""

    text: str


Listener = Callable[[Event], None]

_listeners: ContextVar[tuple[Listener, ...]] = ContextVar("retrainer_listeners", default=())


def emit(event: Event) -> None:
    for listener in _listeners.get():
        listener(event)


def is_heard() -> bool:
    return bool(_listeners.get())


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    token = _listeners.set((*_listeners.get(), listener))
    try:
        yield
    finally:
        _listeners.reset(token)


class LifecycleStep(StrEnum):
    CONNECT = "connect"
    REGISTER_DATA = "register data"
    BUILD_ENVIRONMENT = "build environment"
    ENSURE_COMPUTE = "ensure compute"
    SUBMIT_TRAINING = "submit training"
    RUN_SWEEP = "run sweep"
    GATE = "gate"
    REGISTER_MODEL = "register model"
    DEPLOY = "deploy"


# What a line in Prefect's log calls the result of each step.
SUBJECTS: dict[str, str] = {
    LifecycleStep.CONNECT: "Workspace",
    LifecycleStep.REGISTER_DATA: "Data",
    LifecycleStep.BUILD_ENVIRONMENT: "Environment",
    LifecycleStep.ENSURE_COMPUTE: "Compute",
    LifecycleStep.SUBMIT_TRAINING: "Training job",
    LifecycleStep.RUN_SWEEP: "Sweep",
    LifecycleStep.GATE: "Gate",
    LifecycleStep.REGISTER_MODEL: "Registry",
    LifecycleStep.DEPLOY: "Endpoints",
}


def steps_of_a_run(*, deploys: bool = False) -> list[LifecycleStep]:
    """Only a spec with an endpoint has a step that deploys."""
    return [step for step in LifecycleStep if deploys or step is not LifecycleStep.DEPLOY]
