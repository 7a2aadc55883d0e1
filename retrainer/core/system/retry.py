"""Repeats a call whose fault may pass."""

import random
import time
from collections.abc import Callable, Iterable
from typing import TypeVar

from retrainer.core.errors import TransientError

T = TypeVar("T")


def retry(action: Callable[[], T], delays: Iterable[float], *also: type[Exception]) -> T:
    """Tries again after about each delay. `also` names foreign faults that may pass."""
    passing: tuple[type[Exception], ...] = (TransientError, *also)
    for delay in delays:
        try:
            return action()
        except passing:
            time.sleep(delay * random.uniform(0.5, 1.5))
    return action()
