"""Reads a job's log a page at a time, so that memory does not grow with the log."""

from collections.abc import Iterator

from retrainer.core.errors import RetrainerError
from retrainer.core.events import Note, Output, emit
from retrainer.core.workspace import Jobs

LOG_PAGE_BYTES = 1 << 20
# What a run passes on also goes to the terminal and to Prefect's database.
MOST_RELAYED_BYTES = 5_000_000


def whole_lines(page: bytes, *, growing: bool) -> bytes:
    """Leaves an unfinished or cut line for the next call, unless it fills the page."""
    end = max(page.rfind(b"\n"), page.rfind(b"\r")) + 1
    if len(page) >= LOG_PAGE_BYTES:
        return page[:end] or page
    return page[:end] if growing else page


def pages_of(jobs: Jobs, name: str, offset: int) -> Iterator[tuple[str, int]]:
    """All that the log holds from `offset` on, with the offset after each page."""
    while True:
        text, end = jobs.logs(name, offset)
        yield text, end
        if end <= offset:
            return
        offset = end


class Log:
    """Passes a job's new lines on. A log that cannot be read must not fail a job that is paid for."""

    def __init__(self, jobs: Jobs, name: str) -> None:
        self._jobs, self._name = jobs, name
        self._offset, self._warned = 0, False

    def relay(self, *, to_the_end: bool = False) -> None:
        if self._offset > MOST_RELAYED_BYTES:
            return
        try:
            for text, end in pages_of(self._jobs, self._name, self._offset):
                self._offset = end
                if text:
                    emit(Output(text))
                if self._offset > MOST_RELAYED_BYTES:
                    emit(
                        Note(f"The rest of this long log is not shown. See: retrainer job logs {self._name}")
                    )
                # Each page is a request to Azure.
                if self._offset > MOST_RELAYED_BYTES or not to_the_end:
                    return
        except RetrainerError as error:
            if not self._warned:
                emit(Note(f"The log of {self._name} cannot be read, but the job goes on. {error.cause}"))
            self._warned = True
