"""Keeps a variable from local jobs, which inherit the rest. A script that prints them all would log it."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_name: ContextVar[str | None] = ContextVar("retrainer_withheld", default=None)


def is_withheld(variable: str) -> bool:
    return variable == _name.get()


@contextmanager
def withholding(variable: str | None) -> Iterator[None]:
    token = _name.set(variable)
    try:
        yield
    finally:
        _name.reset(token)
