"""The store of bytes, as files in the state folder."""

import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Literal

from retrainer.backends.local.state.layout import Layout
from retrainer.backends.local.state.locks import locked
from retrainer.core.base.atomic_files import files_under, replacing
from retrainer.core.records import Asset
from retrainer.core.workspace.listing import Stamp
from retrainer.core.workspace.store import Key, Store


class LocalStore(Store):
    def __init__(self, layout: Layout) -> None:
        self._layout = layout

    def get(self, key: Key) -> bytes | None:
        with suppress(FileNotFoundError):
            return self._layout.stored(key).read_bytes()
        return None

    def put(self, key: Key, content: bytes | Path, *, private: bool = False) -> None:
        (file := self._layout.stored(key)).parent.mkdir(
            0o700 if private else 0o777, parents=True, exist_ok=True
        )
        with replacing(file) as draft:
            if isinstance(content, bytes):
                draft.write_bytes(content)
            else:
                shutil.copy(content, draft)

    def create(self, key: Key, content: bytes) -> None:
        with locked(self._layout.lock(f"{key.area}-{key.owner}")):
            if not self._layout.stored(key).exists():
                self.put(key, content)

    def list(self, folder: Key) -> dict[str, Stamp]:
        return stamps_of(files_under(self._layout.stored(folder)))

    def delete(self, key: Key) -> None:
        self._layout.stored(key).unlink(missing_ok=True)

    def asset(self, key: Key, kind: Literal["file", "folder"]) -> Asset:
        return Asset(kind=kind, id=str(self._layout.stored(key)))


def stamps_of(files: Mapping[str, Path]) -> dict[str, Stamp]:
    found = {}
    for name, file in files.items():
        with suppress(FileNotFoundError):
            stat = file.stat()
            found[name] = Stamp(f"{stat.st_size} {stat.st_mtime_ns}", written=stat.st_mtime)
    return found
