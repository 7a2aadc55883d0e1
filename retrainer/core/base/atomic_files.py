"""Writes that a crash or a full disk cannot leave half done."""

import errno
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a temporary path, which takes the place of `path` if the block succeeds."""
    temporary = path.with_name(f".{path.name}.{uuid.uuid4().hex}.tmp")
    try:
        yield temporary
        with suppress(FileNotFoundError):
            shutil.copymode(path, temporary)
        _sync(temporary)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_atomically(path: Path, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def write_privately(path: Path, text: str) -> None:
    """Only the owner can read it, even in a folder that a group shares."""
    with suppress(FileNotFoundError):
        path.chmod(0o600)
    with replacing(path) as temporary:
        temporary.touch(0o600)
        temporary.write_text(text, encoding="utf-8")


def files_under(folder: Path) -> dict[str, Path]:
    """By their paths from there."""
    return {file.relative_to(folder).as_posix(): file for file in sorted(folder.rglob("*")) if file.is_file()}


def sync_folder(folder: Path) -> None:
    for path in folder.rglob("*"):
        if path.is_file() and not path.is_symlink():
            _sync(path)


def publish(staged: Path, final: Path) -> bool:
    """Move a finished folder into place. False if another process got there first."""
    sync_folder(staged)
    final.parent.mkdir(parents=True, exist_ok=True)
    return claim(staged, final)


def claim(staged: Path, final: Path) -> bool:
    """Give a folder its name, unless that is taken. Of racing processes, exactly one succeeds."""
    try:
        staged.rename(final)
    except OSError as error:
        if error.errno not in (errno.EEXIST, errno.ENOTEMPTY):
            raise
        return False
    return True


def _sync(path: Path) -> None:
    # Windows flushes only a file that is open for writing.
    descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
