"""Expected failures. Each has a cause, a remedy and an exit code, and is shown without a traceback."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from retrainer.programs.common.errors import InputError

# SQLite takes an empty file for a database with no tables.
_DAMAGED_DATABASE = (
    "disk I/O error",
    "file is not a database",
    "image is malformed",
    "no such table: model_versions",
)


class RetrainerError(Exception):
    """An expected failure, and the base of all others. By itself it means that a job or a service failed.

    Attributes:
        cause: What went wrong.
        remedy: What to do about it.
        log: The end of a job's or a build's log, if there is one.
        exit_code: What the command exits with.
    """

    exit_code = 1

    def __init__(self, cause: str, remedy: str = "", log: str = "") -> None:
        super().__init__(cause, remedy, log)
        self.cause = cause
        self.remedy = remedy
        self.log = log

    @property
    def summary(self) -> str:
        """Without the log, which may hold a secret."""
        return f"{self.cause} {self.remedy}".strip()

    def __str__(self) -> str:
        return "\n".join(part for part in (self.cause, self.log, self.remedy) if part)


class UsageError(RetrainerError):
    """The spec, the data or the arguments are wrong."""

    exit_code = 2


class RowsStoppedError(UsageError):
    """A check has stopped the rows that are new since the champion's data.

    Attributes:
        job: The check job, by whose name a person accepts the rows. None if that job itself failed.
    """

    job: str | None = None
    # The check's `NewRows`, from which a report is made.
    found: Any = None

    @classmethod
    def of(cls, cause: str, job: str | None, command: str = "retrainer run") -> "RowsStoppedError":
        """`command` is how the run that accepts the rows is started."""
        remedy = "Fix the cause, or set data.checks.new_inputs to warn."
        if job:
            remedy = (
                "Correct the data. If the rows are right, accept them with this command, or with accept_rows "
                f"on the run form: {command} --accept-rows {job}"
            )
        error = cls(cause, f"No model was trained or replaced. {remedy}")
        error.job = job
        return error


class TransientError(RetrainerError):
    """Trying again may work. Tasks retry these and nothing else."""


class JobError(RetrainerError):
    """A job failed, was cancelled, or did not produce what the next step needs."""


class BuildError(RetrainerError):
    """An environment's packages could not be installed."""


class DamagedFileError(RetrainerError):
    """A file of the state folder is missing, or is not as it was written."""


class ChampionChangedError(TransientError):
    """Another run registered a version since the verdict was reached."""


def disk_full(where: object = None) -> RetrainerError:
    return RetrainerError(
        f"The disk is full{f' at {where}' if where else ''}. Earlier models and jobs are intact.",
        "Free some space (`retrainer gc` removes what no model needs), then run this again.",
    )


def explain(error: BaseException) -> RetrainerError | None:
    """The expected failure behind a foreign error, or None for a bug."""
    if isinstance(error, RetrainerError):
        return error
    if isinstance(error, InputError):
        return UsageError(error.cause, error.remedy)
    for link in causes(error):
        if isinstance(link, OSError) and link.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            return disk_full(link.filename)
        # SQLAlchemy and MLflow each wrap SQLite's errors, and shutil joins several, keeping only the text.
        text = str(link)
        if "database or disk is full" in text or "No space left on device" in text:
            return disk_full()
        if "database is locked" in text:
            return TransientError("The tracking database is locked by another program.", "Run this again.")
        if any(sign in text for sign in _DAMAGED_DATABASE):
            return RetrainerError(
                f"The tracking database cannot be used: {text.splitlines()[0][:200]}",
                "Check the disk's free space and health. If mlflow.db is damaged, restore it from a backup, "
                "or move it away and run: retrainer model restore",
            )
    if isinstance(error, OSError) and error.filename:
        return RetrainerError(f"{error.strerror}: {error.filename}", "Check the path and its permissions.")
    return None


@contextmanager
def explained() -> Iterator[None]:
    """Wrap foreign errors once, at a boundary, keeping the cause."""
    try:
        yield
    except Exception as error:
        expected = explain(error)
        if expected is None or expected is error:
            raise
        raise expected from error


def causes(error: BaseException) -> Iterator[BaseException]:
    """The error, then what led to it."""
    link: BaseException | None = error
    for _ in range(10):
        if link is None:
            return
        yield link
        link = link.__cause__ or link.__context__
