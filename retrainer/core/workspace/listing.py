"""A spec's data files as they are at one moment, known without reading them."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from retrainer.core.spec import Spec
from retrainer.programs.reader.parts import is_single, parts_present

# No part's name starts with a slash.
HOLDOUT = "/holdout/"


class Stamp(NamedTuple):
    version: str
    # By the file system's clock. Unknown in Azure.
    changed: float = 0
    # In Azure, by the storage's clock. It only puts files in order.
    written: float = 0


Listing = Mapping[str, Stamp]


def local_files(path: Path, *, whole: bool) -> Listing:
    found = {}
    for name, part in parts_present(path, whole=whole).items():
        with suppress(FileNotFoundError):
            stat = part.stat()
            # A copy may keep its source's modification time.
            changed = stat.st_ctime if os.name == "posix" else stat.st_mtime
            found[name] = Stamp(f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}", changed)
    return found


def join_listings(data: Listing, holdout: Listing | None) -> Listing:
    """Empty until both are there, since a run needs both."""
    if holdout is None:
        return data
    return {**data, **{HOLDOUT + name: each for name, each in holdout.items()}} if data and holdout else {}


def local_listing(spec: Spec) -> Listing:
    holdout = local_files(Path(spec.split.path), whole=False) if spec.split.path else None
    return join_listings(local_files(spec.data.local, whole=spec.data.target is None), holdout)


def label_files(path: Path) -> dict[str, Path]:
    """On this machine, oldest first. A single file has the empty name."""
    parts = sorted(parts_present(path).items(), key=lambda part: part[1].stat().st_mtime_ns)
    return {"" if is_single(path) else name: file for name, file in parts}
