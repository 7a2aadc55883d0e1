"""A spec's data files as they are at one moment, known without reading them."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import NamedTuple

from retrainer.core.spec import Spec
from retrainer.training.reader.parts import holding, is_single, parts_present

# No part's name starts with a slash.
HOLDOUT = "/holdout/"


class Stamp(NamedTuple):
    version: str
    # In nanoseconds by the file system's clock. Unknown in Azure.
    changed: int = 0


Listing = Mapping[str, Stamp]


class Cut(NamedTuple):
    """Names a folder's settled files in a few bytes: how many they are, and when the last one changed."""

    files: int
    changed: int


def local_files(path: Path, *, whole: bool) -> Listing:
    found = {}
    for name, part in parts_present(path, whole=whole).items():
        with suppress(FileNotFoundError):
            stat = part.stat()
            # A copy may keep its source's modification time.
            times = stat.st_mtime_ns, stat.st_ctime_ns
            found[name] = Stamp(f"{stat.st_size} {times}", max(times))
    return found


def joined(data: Listing, holdout: Listing | None) -> Listing:
    """Empty until both are there, since a run needs both."""
    if holdout is None:
        return data
    return {**data, **{HOLDOUT + name: each for name, each in holdout.items()}} if data and holdout else {}


def local_listing(spec: Spec) -> Listing:
    holdout = local_files(Path(spec.split.path), whole=False) if spec.split.path else None
    return joined(local_files(Path(spec.data.path), whole=spec.data.target is None), holdout)


def cut_of(listing: Listing) -> Cut:
    times = [stamp.changed for name, stamp in listing.items() if not name.startswith(HOLDOUT)]
    return Cut(len(times), max(times, default=0))


def held_still(spec: Spec, cut: Cut | None = None) -> AbstractContextManager[None]:
    """Keeps a run to the files that a folder has now, or to those of the cut if they are all as they were."""
    path = spec.data.path
    if not isinstance(path, Path) or is_single(path):
        return nullcontext()
    files = local_files(path, whole=spec.data.target is None)
    settled = [name for name, stamp in files.items() if cut and stamp.changed <= cut.changed]
    return holding(path, settled if cut and len(settled) == cut.files else files)
