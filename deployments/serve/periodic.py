"""Work that a service repeats, each piece in a thread of its own so that a slow one holds up no other."""

import contextvars
import threading
from collections.abc import Callable

import httpx
from prefect.exceptions import PrefectException

from retrainer.core.base.events import Note, emit
from retrainer.core.errors import explain

_RETRY_SECONDS = 10


class PeriodicWork:
    def __init__(self) -> None:
        self._stopping = threading.Event()

    def repeat(
        self, what: str, work: Callable[[], object], seconds: float, wake: threading.Event | None = None
    ) -> None:
        """`what` completes "Cannot ...". An error is shown once while it lasts, and the work goes on.

        `wake` cuts a pause short.
        """
        pause = wake or self._stopping

        def loop() -> None:
            told = None
            while not self._stopping.is_set():
                try:
                    work()
                    told = None
                except Exception as error:
                    if (why := _worded(error)) != told and not self._stopping.is_set():
                        emit(Note(f"Cannot {what}: {why}"))
                    told = why
                if pause.wait(seconds if told is None else min(seconds, _RETRY_SECONDS)) and wake:
                    wake.clear()

        self.once(loop)

    def once(self, work: Callable[[], object]) -> threading.Thread:
        # Prefect's settings and our listeners live in the context.
        thread = threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True)
        thread.start()
        return thread

    def stop(self) -> None:
        self._stopping.set()


def _worded(error: Exception) -> str:
    if isinstance(error, httpx.HTTPStatusError):
        return f"the Prefect server answered {error.response.status_code}. Trying again."
    if isinstance(error, httpx.HTTPError | PrefectException):
        return f"the Prefect server did not answer as expected ({type(error).__name__}). Trying again."
    if expected := explain(error):
        return expected.summary
    return f"{type(error).__name__}: {error}"
