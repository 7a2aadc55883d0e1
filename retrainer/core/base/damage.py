"""Names a stored file that cannot be read."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TypeVar

from retrainer.core.base.atomic_files import write_atomically
from retrainer.core.base.events import Note, emit, is_heard
from retrainer.core.errors import DamagedFileError

T = TypeVar("T")
File = TypeVar("File", Path, str)

FROM_A_BACKUP = "Restore it from a backup."


def damaged(file: Path | str, remedy: str = FROM_A_BACKUP) -> DamagedFileError:
    """Text names a file that is not on this machine."""
    is_missing = isinstance(file, Path) and not file.exists()
    return DamagedFileError(f"{file} is {'missing' if is_missing else 'damaged'}.", remedy)


@contextmanager
def reading(file: File, remedy: str = FROM_A_BACKUP) -> Iterator[File]:
    """Raises DamagedFileError if the block cannot find or parse the file."""
    try:
        yield file
    except (FileNotFoundError, IsADirectoryError, ValueError, KeyError, TypeError) as error:
        raise damaged(file, remedy) from error


@contextmanager
def passing_over(file: Path, consequence: str) -> Iterator[Path]:
    """For a file that the rest can do without. A block that cannot find or parse it ends with a note."""
    try:
        with reading(file, consequence):
            yield file
    except DamagedFileError as error:
        note_once(error.summary)


def read_or_restore(file: Path, copy: Path, parse: Callable[[bytes], T], remedy: str) -> T:
    """For a record that nothing could make again, and that is therefore written twice."""
    try:
        with reading(file, remedy):
            return parse(file.read_bytes())
    except DamagedFileError as error:
        try:
            with reading(copy):
                found = parse(content := copy.read_bytes())
        except DamagedFileError:
            raise error from None
        file.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(file, content.decode())
        note_once(f"{error.cause} It has been restored from an exact copy.")
        return found


@cache
def note_once(text: str) -> None:
    """Any command may meet a damaged file, and many times, whether or not it shows a run's events."""
    if is_heard():
        emit(Note(text))
    else:
        print(f"Note: {text}", file=sys.stderr)
