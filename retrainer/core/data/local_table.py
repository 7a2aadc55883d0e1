"""A table on this machine: its snapshot, and how it is prepared, whichever workspace stores the parts."""

import os
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

from retrainer.core.data.cache import recall, remember
from retrainer.core.data.images import Pictures, has_pictures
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
from retrainer.core.errors import TransientError, UsageError
from retrainer.core.records import Dataset, ModelVersion, Preparation
from retrainer.core.spec import Spec
from retrainer.core.workspace.store import Store
from retrainer.programs.dataset.column_roles import SplitChoice
from retrainer.programs.reader.parts import Pinned, Source, is_single, length_of, parts_of, path_of
from retrainer.programs.reader.table_formats import delta_version


class LocalTable:
    def __init__(
        self,
        spec: Spec,
        champion: ModelVersion | None,
        pinned: Pinned | None = None,
        rival_cutoffs: Sequence[float] = (),
        store: Store | None = None,
        *,
        keeps: bool = False,
    ) -> None:
        """Pictures need the workspace's `store`, and with `keeps` the new ones are put there."""
        check_paths(spec)
        self._spec, self.source, self._notes = spec, source_of(spec, pinned), tuple[str, ...]()
        self._holdout = Path(spec.split.path) if spec.split.path else None
        self._options = options_for(spec, champion, None, rival_cutoffs)
        self._pictures: Pictures | None = None
        if has_pictures(spec, self.source):
            self._take_pictures(store, keeps=keeps)
        self._options = replace(self._options, holdout=version_of(self._holdout) if self._holdout else None)
        self._roles = roles_for(spec, self._options, self.source)
        self.version, self.task = version_of(self.source), task_for(spec, champion)
        self._champions = champions_preparation(champion, self.version, lambda _: self._roles, self._options)
        self._question = ["split", self.version, asdict(self._options)]

    def _take_pictures(self, store: Store | None, *, keeps: bool) -> None:
        from retrainer.programs.images.snapshot import snapshot_options

        if store is None:
            raise UsageError("This command does not take pictures.", "`retrainer run` does.")
        self._pictures = Pictures(self._spec, self.source, store, keeps=keeps)
        snapshot = self._pictures.snapshot
        self.source, self._holdout, self._notes = snapshot.data, snapshot.holdout, tuple(snapshot.notes)
        self._options = snapshot_options(self._options, snapshot.columns, None)

    def noted(self, dataset: Dataset) -> Dataset:
        """With what was found in the pictures, which the stored parts do not show."""
        return dataset.model_copy(update={"notes": (*self._notes, *dataset.notes)})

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
        from retrainer.programs.prepare.pipeline import prepare

        options, path = self._options, self._holdout
        with tempfile.TemporaryDirectory() as scratch:
            holdout = copy_data(path, Path(scratch), options.holdout) if path and options.holdout else None
            summary = prepare(source, parts, options.reading, self._roles, options.fraction, holdout, options)
        if self._pictures:
            self._pictures.snapshot.write_paths(parts)
        remember(self._spec, self._question, summary["choice"])
        preparation = preparation_of(self._roles, options, SplitChoice(**summary["choice"]))
        return dataset_from(summary, self.version, preparation, self.task)


def copy_data(source: Source, folder: Path, version: str, *, whole: bool = False) -> Path:
    """Copies a file, or the parts of a folder or a glob, into `folder`. Returns what to read in its place."""
    path, parts = path_of(source), parts_of(source, whole=whole)
    if not whole and delta_version(name := next(iter(parts))) is not None:
        from retrainer.programs.reader.file_formats.delta import save_as_parquet

        if version_of(Pinned(path, frozenset([name]))) != version:
            raise _changed(path)
        save_as_parquet(parts[name], folder / f"{version}.parquet")
        return folder
    for name, part in parts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(part, folder / name)
        if (length := length_of(source, name)) and length < (folder / name).stat().st_size:
            os.truncate(folder / name, length)
    copy = folder / path.name if is_single(path) else folder
    if version_of(copy, whole=whole) != version:
        raise _changed(path)
    return copy


def _changed(path: Path) -> TransientError:
    return TransientError(f"{path} changed while it was being read.", "Run again once it is written.")
