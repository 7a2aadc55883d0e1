"""Checks and logs a file that is scored. A failure of either must not cost anyone their predictions."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from retrainer.core.base.events import Note, emit
from retrainer.core.errors import RetrainerError
from retrainer.core.monitoring.baseline import baseline_of
from retrainer.core.monitoring.log_and_findings import current_log, prediction_log_of
from retrainer.core.records import ModelVersion
from retrainer.core.registry.candidates import candidates, waiting_among
from retrainer.core.spec import Spec
from retrainer.core.workspace.protocols import Jobs
from retrainer.core.workspace.store import Store
from retrainer.programs.monitoring.inputs import input_warnings


@dataclass(frozen=True)
class Watch:
    """A spec, and the parts of the workspace that holds its model."""

    spec: Spec
    jobs: Jobs
    store: Store

    @property
    def waiting_columns(self) -> list[str]:
        """The inputs of a challenger that awaits approval, so that it can be compared on the log."""
        waiting = waiting_among(candidates(self.store, self.spec.name)) if self.spec.monitor else None
        return waiting.lineage.columns if waiting else []

    def keep_log(self, folder: Path) -> None:
        """`folder` holds what `programs.predict` has logged."""
        if self.spec.monitor:
            with _noting("The predictions could not be logged"):
                for file in folder.glob("v*"):
                    self.store.put(prediction_log_of(self.spec.name) / file.name, file, private=True)
                current_log(self.store, self.spec)


def warn_of_inputs(jobs: Jobs, spec: Spec, model: ModelVersion, rows: Path) -> None:
    """`rows` is a clean CSV file."""
    with _noting("The rows could not be compared with the training data"):
        for warning in input_warnings(rows, baseline_of(jobs, spec, model)):
            emit(Note(warning))


@contextmanager
def _noting(what: str) -> Iterator[None]:
    try:
        yield
    except (RetrainerError, OSError) as error:
        emit(Note(f"{what}: {error.cause if isinstance(error, RetrainerError) else error.strerror}"))
