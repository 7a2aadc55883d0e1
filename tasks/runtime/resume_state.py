"""What a run that has been resumed keeps from its earlier process."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import datetime

from retrainer.core.records import Dataset


@dataclass(frozen=True)
class Resumption:
    began: datetime | None = None
    # What its training job was given. Newer data would mean a second job beside that one.
    data: Dataset | None = None


_current: ContextVar[Resumption | None] = ContextVar("retrainer_resumption", default=None)


def resumption() -> Resumption:
    return _current.get() or Resumption()


@contextmanager
def resuming(kept: Resumption) -> Iterator[None]:
    token = _current.set(kept)
    try:
        yield
    finally:
        _current.reset(token)
