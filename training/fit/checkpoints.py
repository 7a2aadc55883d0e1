"""Checkpoints: NumPy archives, which hold no code, and whose checksums expose one that is half written."""

from __future__ import annotations

import json
import os
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

# A checkpoint of another format is passed over, which costs only its progress.
FORMAT = 1
# Writing them takes at most this share of the time.
SHARE = 0.05
_KEPT = 2
_NOTES = "notes.json"

Arrays = dict[str, Any]


@dataclass(frozen=True)
class Checkpoint:
    notes: dict[str, Any]
    arrays: Arrays


class Checkpoints:
    """Those of one training. With no folder, none is kept."""

    def __init__(self, folder: Path | None) -> None:
        self._folder, self._due, self._warned = folder, 0.0, False

    @property
    def wanted(self) -> bool:
        return self._folder is not None

    @property
    def due(self) -> bool:
        return self.wanted and time.monotonic() >= self._due

    def latest(self) -> Checkpoint | None:
        for path in reversed(self._files()):
            try:
                with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
                    arrays = dict(archive)
                notes = json.loads(arrays.pop(_NOTES).tobytes())
                if notes.pop("format") == FORMAT:
                    return Checkpoint(notes, arrays)
            except Exception:
                # Damage shows as any of a dozen errors.
                print(f"Note: The checkpoint {path.name} is not whole, so it is ignored.")
        return None

    def save(self, number: int, take: Callable[[], Checkpoint]) -> None:
        """`number` rises through the training. A failure here is no reason to stop it."""
        if self._folder is None:
            return
        began, path = time.monotonic(), self._folder / f"{number:09}.npz"
        draft = path.with_name(f"{uuid.uuid4().hex}.partial")
        taken = take()
        text = np.frombuffer(json.dumps({**taken.notes, "format": FORMAT}).encode(), np.uint8)
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            with draft.open("wb") as file:
                np.savez(file, **{**taken.arrays, _NOTES: text})
                file.flush()
                os.fsync(file.fileno())
            # On mounted blob storage a rename is a copy, so the one before is kept too.
            draft.replace(path)
            for old in [each for each in self._files() if each.name <= path.name][:-_KEPT]:
                old.unlink(missing_ok=True)
        except OSError as error:
            with suppress(OSError):
                draft.unlink()
            if not self._warned:
                print(f"Note: A checkpoint could not be written, but training goes on: {error}")
            self._warned = True
        self._due = began + (time.monotonic() - began) / SHARE

    def _files(self) -> list[Path]:
        return sorted(self._folder.glob("*.npz")) if self._folder else []
