"""The small store of bytes that each backend supplies. What we keep in it is written once, above this."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

from retrainer.core.base.hashing import digest
from retrainer.core.records import Asset
from retrainer.core.workspace.listing import Stamp

OPTIONS_FILE = "options.json"


class Key(NamedTuple):
    """A file or a folder. `area` says what is kept, and `owner` is a spec's or an endpoint's name."""

    area: Literal["approvals", "monitor", "collected", "records", "images"]
    owner: str
    path: str = ""

    def __truediv__(self, name: str) -> "Key":
        return self._replace(path=f"{self.path}/{name}".lstrip("/"))


class Store(Protocol):
    """No reader ever sees a part of a file."""

    def get(self, key: Key) -> bytes | None: ...

    def put(self, key: Key, content: bytes | Path, *, private: bool = False) -> None:
        """Where the store can tell users apart, only the owner reads a `private` file's folder."""

    def create(self, key: Key, content: bytes) -> None:
        """Does nothing if the file exists. Of racing processes, exactly one writes it."""

    def list(self, folder: Key) -> dict[str, Stamp]:
        """Each file below it by its path from there, in the order of those paths."""

    def delete(self, key: Key) -> None:
        """Harmless if it is gone."""

    def asset(self, key: Key, kind: Literal["file", "folder"]) -> Asset:
        """As a job's input."""


@dataclass(frozen=True)
class Files:
    """A job's input. `stamps` has each file's name below it, oldest first, and text that changes with it."""

    asset: Asset
    stamps: Mapping[str, str]


def keep_options(store: Store, name: str, text: str) -> Asset:
    """Stores JSON that is too long for a job's command."""
    key = Key("records", name, f"{digest(text)}/{OPTIONS_FILE}")
    if store.get(key) != text.encode():
        store.put(key, text.encode())
    return store.asset(key, "file")
