"""What a run says while it works. The caller decides where it is shown."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Literal

from retrainer.core.records import Job


@dataclass(frozen=True)
class StepChanged:
    step: str
    state: Literal["running", "done", "failed"]
    detail: str = ""


@dataclass(frozen=True)
class JobChanged:
    job: Job


class JobStarted(JobChanged):
    """The first sight of a job that the run will wait for."""


@dataclass(frozen=True)
class Output:
    """New lines of a job's or a build's log."""

    text: str


@dataclass(frozen=True)
class Note:
    """Something the user should know, which does not stop the run."""

    text: str


Event = StepChanged | JobChanged | Output | Note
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
