"""Keeps a row of numbers for each key, in files that are only ever added, so jobs can share a folder."""

from __future__ import annotations

import uuid
import zipfile
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np


class VectorCache:
    """Nothing depends on it: a file that is damaged, or cannot be written, is passed over."""

    def __init__(self, folder: Path | None, *, writes: bool = True) -> None:
        self._folder, self._writes = folder, writes

    def get(self, keys: Collection[str]) -> dict[str, Any]:
        found, wanted = dict[str, Any](), set(keys)
        for path in sorted(self._folder.glob("*.npz")) if self._folder else ():
            with suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile), np.load(path) as kept:
                places = {key: place for place, key in enumerate(kept["keys"].tolist()) if key in wanted}
                if places:
                    found.update(zip(places, kept["vectors"][list(places.values())], strict=True))
        return found

    def add(self, vectors: Mapping[str, Any]) -> None:
        if not (self._folder and self._writes and vectors):
            return
        draft = self._folder / f"{uuid.uuid4().hex}.partial"
        with suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            with draft.open("wb") as file:
                np.savez(file, keys=np.array(list(vectors)), vectors=np.stack(list(vectors.values())))
            draft.replace(draft.with_suffix(".npz"))
