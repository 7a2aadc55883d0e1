"""Pictures on this machine: finding them in a spec's data, and storing each once in the workspace."""

import json
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from retrainer.core.data.cache import cached_check
from retrainer.core.spec import Spec
from retrainer.core.workspace.state_folder import home_beside
from retrainer.core.workspace.store import Key, Store
from retrainer.programs.dataset.column_roles import find_column
from retrainer.programs.reader.parts import Source, parts_of

if TYPE_CHECKING:
    from retrainer.programs.images.layout import PathTable


def images_of(name: str) -> Key:
    return Key("images", name)


def has_pictures(spec: Spec, source: Source) -> bool:
    """Raises InputError if it has, but lacks the target."""

    def look() -> bool:
        from retrainer.programs.reader.table import column_names

        with tempfile.TemporaryDirectory() as scratch:
            tables = _tables(spec, source, Path(scratch))
            for each in tables[:1]:
                find_column(str(spec.data.target), column_names(each.file, each.reading), "data.target")
        return bool(tables)

    stats = {name: part.stat() for name, part in parts_of(source).items()}
    state = {name: [each.st_size, each.st_mtime_ns, each.st_ctime_ns] for name, each in stats.items()}
    asked = [str(spec.data.path), json.dumps(asdict(spec.data.reading)), spec.data.target, spec.data.drop]
    return bool(cached_check(spec, ["pictures", asked, spec.train.takes_images, state], look))


def _tables(spec: Spec, source: Source, scratch: Path) -> "list[PathTable]":
    # Imported here because the reader is slow to load.
    from retrainer.programs.images.layout import all_tables

    holdout, data = Path(spec.split.path) if spec.split.path else None, spec.data
    return all_tables(
        source,
        holdout,
        data.reading,
        scratch,
        detect=spec.train.takes_images,
        drop=data.drop,
        target=data.target,
    )


class Pictures:
    """A snapshot of the data, which lasts as long as this does. Only one that `keeps` writes anything."""

    def __init__(self, spec: Spec, source: Source, store: Store, *, keeps: bool) -> None:
        from retrainer.programs.images.snapshot import SURVEYS_FOLDER, take_snapshot
        from retrainer.programs.portable.vector_cache import VectorCache

        self._scratch, key = tempfile.TemporaryDirectory(prefix="retrainer-images-"), images_of(spec.name)
        folder, home, stored = Path(self._scratch.name), home_beside(spec.file), store.list(key)
        cache = VectorCache(home / key.area / key.owner / SURVEYS_FOLDER, writes=keeps and home.exists())
        self.snapshot = take_snapshot(_tables(spec, source, folder), folder, stored, cache)
        if keeps:
            self.snapshot.store(stored, lambda name, content: store.put(key / name, content))
