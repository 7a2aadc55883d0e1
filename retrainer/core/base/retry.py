"""Repeats a call that fails with a transient error."""

import random
import time
from collections.abc import Callable, Iterable
from typing import TypeVar

from retrainer.core.errors import TransientError

T = TypeVar("T")


def retry(action: Callable[[], T], delays: Iterable[float], *also: type[Exception]) -> T:
    """Tries again after about each delay. `also` names other libraries' transient errors."""
    transient: tuple[type[Exception], ...] = (TransientError, *also)
    for delay in delays:
        try:
            return action()
        except transient:
            time.sleep(delay * random.uniform(0.5, 1.5))
    return action()
