"""A table on this machine, and how it is to be prepared, whichever workspace stores the parts."""

import tempfile
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from retrainer.core.checks.cache import recall, remember
from retrainer.core.data.preparation import (
    champions_preparation,
    check_paths,
    dataset_from,
    options_for,
    preparation_of,
    roles_for,
    source_of,
    task_for,
    version_of,
)
from retrainer.core.data.snapshots import copy_data
from retrainer.core.records import Dataset, ModelVersion, Preparation
from retrainer.core.spec import Spec
from retrainer.training.dataset.column_roles import SplitChoice
from retrainer.training.reader.parts import Pinned


class LocalTable:
    def __init__(
        self,
        spec: Spec,
        champion: ModelVersion | None,
        pinned: Pinned | None = None,
        rival_cutoffs: Sequence[float] = (),
    ) -> None:
        check_paths(spec)
        holdout = version_of(Path(spec.split.path)) if spec.split.path else None
        self._spec, self._options = spec, options_for(spec, champion, holdout, rival_cutoffs)
        self._roles, self.source = roles_for(spec, self._options, pinned), source_of(spec, pinned)
        self.version, self.task = version_of(self.source), task_for(spec, champion)
        self._champions = champions_preparation(champion, self.version, lambda _: self._roles, self._options)
        self._question = ["split", self.version, asdict(self._options)]

    @property
    def preparation(self) -> Preparation | None:
        """None if only reading all the rows can tell."""
        choice = recall(self._spec, self._question)
        return self._champions or (
            choice and preparation_of(self._roles, self._options, SplitChoice(**choice))
        )

    def prepare(self, source: Path, parts: Path) -> Dataset:
        """Splits `source`, which is the table or a copy of it, into the folder `parts`."""
        # Imported here because pandas is slow to load, and an unchanged run needs none.
        from retrainer.training.prepare.pipeline import prepare

        options, path = self._options, self._spec.split.path
        with tempfile.TemporaryDirectory() as scratch:
            holdout = (
                copy_data(Path(path), Path(scratch), options.holdout) if path and options.holdout else None
            )
            summary = prepare(source, parts, options.reading, self._roles, options.fraction, holdout, options)
        remember(self._spec, self._question, summary["choice"])
        preparation = preparation_of(self._roles, options, SplitChoice(**summary["choice"]))
        return dataset_from(summary, self.version, preparation, self.task)
