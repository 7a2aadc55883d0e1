"""Writes the prediction log. A row has the model's inputs, its key, and the columns that are named below.

A scored file becomes one `.csv.gz`. An endpoint appends lines of JSON, each with some rows under `data`.
That is also how Azure's data collector stores them. Every cell is text, and a picture is its hash.
"""

from __future__ import annotations

import gzip
import json
import os
import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from ..common.clean_csv import chunks_as_text, header_of
from ..portable.cells.canonical import name_key
from ..portable.cells.images import HASH_LENGTH
from .predictions import is_answer

# Each row carries it, since the collector's files have no header of ours.
FORMAT = 1
OWN = "retrainer."
FORMAT_COLUMN, VERSION, TIME = f"{OWN}format", f"{OWN}version", f"{OWN}time"
_CHUNK_CELLS = 400_000


@dataclass(frozen=True)
class Logging:
    """What is logged of one model's predictions.

    Attributes:
        version: The model's version.
        columns: The inputs and the key, as the spec and the training data spell them.
        key: The columns of the key.
        folder: The log's folder. Empty on Azure, where the platform decides that.
        retain: How many seconds a file in that folder is kept.
    """

    version: int
    columns: Sequence[str]
    key: Sequence[str]
    folder: str = ""
    retain: float = 0

    @classmethod
    def read(cls, file: Path) -> Logging | None:
        return cls(**json.loads(file.read_bytes())) if file.exists() else None

    def found_in(self, names: Sequence[str]) -> dict[str, str]:
        """For each logged column that is among these, what it is called there."""
        alike = {name_key(name): name for name in names}
        return {
            name: name if name in names else alike[name_key(name)]
            for name in self.columns
            if name_key(name) in alike
        }

    def stamp(self, now: float) -> dict[str, str]:
        when = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(now)) + f".{int(now % 1 * 1e6):06}Z"
        return {FORMAT_COLUMN: str(FORMAT), VERSION: str(self.version), TIME: when}


def log_file(
    logging: Logging,
    rows: Path,
    predictions: Path,
    folder: Path,
    images: Sequence[str] = (),
    logged: Callable[[str], bool] = is_answer,
) -> Path:
    """Logs a clean CSV file beside its predictions. The new file appears whole or not at all."""
    found, stamp = logging.found_in(header_of(rows)), logging.stamp(time.time())
    final = folder / f"{_stem(logging, '%Y%m%dT%H%M%S')}-{uuid.uuid4().hex[:8]}.csv.gz"
    size = _CHUNK_CELLS // max(20, len(found))
    pairs = zip(chunks_as_text(rows, size, list(found.values())), chunks_as_text(predictions, size, logged))
    draft = final.with_name(f".{final.name}.part")
    with _open_privately(draft) as raw, gzip.open(raw, "wt", 1, encoding="utf-8", newline="") as file:
        for number, (cells, answers) in enumerate(pairs):
            inputs = cells[list(found.values())].set_axis(list(found), axis="columns")
            inputs = inputs.assign(**{name: inputs[name].str[:HASH_LENGTH] for name in images})
            table = pd.concat([inputs, answers.add_prefix(OWN)], axis="columns").assign(**stamp)
            table.to_csv(file, index=False, header=not number)
    return draft.replace(final)


class HourlyFiles:
    """Appends rows to a file of this process. A kill can cut only the last line short."""

    def __init__(self, logging: Logging) -> None:
        self._logging, self._own, self._last = logging, uuid.uuid4().hex[:8], ""

    def append(self, rows: list[dict[str, str]]) -> None:
        folder, name = Path(self._logging.folder), f"{_stem(self._logging, '%Y%m%dT%H')}-{self._own}.jsonl"
        if name != self._last:
            self._last = name
            remove_expired(folder, self._logging.retain)
        with _open_privately(folder / name) as file:
            # The line end comes first, so that a write that a full disk cut short spoils no later one.
            file.write(b"\n" + json.dumps({"data": rows}).encode())


def remove_expired(folder: Path, seconds: float) -> None:
    for file in folder.glob("*"):
        with suppress(FileNotFoundError):
            if file.is_file() and file.stat().st_mtime < time.time() - seconds:
                file.unlink()


def _stem(logging: Logging, clock: str) -> str:
    return f"v{logging.version}-{time.strftime(clock, time.gmtime())}"


def _open_privately(file: Path) -> Any:
    file.parent.mkdir(0o700, parents=True, exist_ok=True)
    return open(os.open(file, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), "ab")
