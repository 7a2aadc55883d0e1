"""Lets a run read data on this machine while more of it arrives."""

import time
from contextlib import suppress
from pathlib import Path

from retrainer.core.data.debounce import Debouncer
from retrainer.core.data.listing import HOLDOUT, Listing, local_files
from retrainer.core.events import Note, emit
from retrainer.core.records import Record
from retrainer.core.spec import Spec
from retrainer.core.spec.sections.triggers import NewData
from retrainer.training.reader.parts import Pinned, parts_present

_LINE_FORMATS = (".csv", ".tsv", ".txt", ".jsonl", ".ndjson", ".log")
_LONGEST_LINE = 1 << 20


class SettledFiles(Record):
    """The files that a run is to read, by name, each with its version."""

    files: dict[str, str]
    # Those that never settled.
    growing: frozenset[str] = frozenset()

    @classmethod
    def of(cls, listing: Listing, unsettled: set[str]) -> "SettledFiles":
        files = {name: stamp.version for name, stamp in listing.items() if not name.startswith(HOLDOUT)}
        return cls(files=files, growing=frozenset(unsettled & files.keys()))


def wait_until_settled(spec: Spec, settings: NewData, known: SettledFiles | None) -> SettledFiles | None:
    """`known` is what a watcher found. This waits, as the watcher does, for a file that has changed since."""

    def look() -> Listing:
        files = local_files(spec.data.local, whole=spec.data.target is None)
        return {name: files[name] for name in files if known and name in known.files} or files

    def is_still(name: str) -> bool:
        if known and (name in known.growing or known.files.get(name) == files[name].version):
            return True
        return time.time() - files[name].changed >= settings.settle_seconds

    files = look()
    if all(map(is_still, files)):
        return SettledFiles.of(files, set(known.growing if known else ())) if files else None
    emit(Note("The data has just changed, so the run waits for it to settle."))
    settling = Debouncer(settings.settle_seconds, settings.longest_wait)
    while files and not (ready := settling.see(files, time.monotonic())):
        time.sleep(min(5, settings.settle_seconds / 4))
        files = look()
    return SettledFiles.of(ready, settling.unsettled(time.monotonic())) if files and ready else None


def pin_files(spec: Spec, settled: SettledFiles | None = None) -> Pinned | None:
    """The files that had settled, or else those that are there now. None unless this machine has some."""
    path = spec.data.path
    if not isinstance(path, Path) or not (parts := parts_present(path, whole=spec.data.target is None)):
        return None
    growing = settled.growing & parts.keys() if settled else ()
    lengths = {name: length for name in growing if (length := _whole_lines(parts[name]))}
    return Pinned(path, frozenset(settled.files if settled else parts), lengths)


def _whole_lines(part: Path) -> int | None:
    if part.suffix.lower() in _LINE_FORMATS:
        with suppress(FileNotFoundError), part.open("rb") as file:
            start = file.seek(max(0, part.stat().st_size - _LONGEST_LINE))
            tail = file.read(_LONGEST_LINE)
            # In UTF-16 a line does not end at that byte.
            if b"\n" in tail and b"\0" not in tail:
                return start + tail.rindex(b"\n") + 1
    return None
