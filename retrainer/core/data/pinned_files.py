"""Decides when files that keep arriving have settled, and lets a run read those while more arrive."""

import time
from contextlib import suppress
from pathlib import Path

from retrainer.core.base.events import Note, emit
from retrainer.core.records import Record
from retrainer.core.spec import Spec
from retrainer.core.spec.sections.triggers import NewData
from retrainer.core.workspace.listing import HOLDOUT, Listing, local_files
from retrainer.programs.reader.parts import Pinned, parts_present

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


class Debouncer:
    """Times are seconds on any steady clock. A file's own time is not trusted: a copy may keep an old one."""

    def __init__(self, settle: float, longest_wait: float) -> None:
        self._settle, self._longest_wait = settle, longest_wait
        self._seen: Listing = {}
        self._taken: Listing = {}
        self._changed: dict[str, float] = {}
        self._appeared: dict[str, float] = {}
        self._last_change = 0.0
        # Since when the data has been changing without a quiet spell.
        self._restless_since: float | None = None

    @property
    def pending(self) -> bool:
        return bool(self._seen) and self._seen != self._taken

    def see(self, listing: Listing, now: float) -> Listing | None:
        """The files to train on, if it is time. It is time again at each look until they are taken."""
        if listing != self._seen:
            self._changed = {
                name: self._changed[name] if self._seen.get(name) == stamp else now
                for name, stamp in listing.items()
            }
            self._appeared = {name: self._appeared.get(name, now) for name in listing}
            self._seen, self._last_change = listing, now
            self._restless_since = now if self._restless_since is None else self._restless_since
        if not self.pending or now - self._last_change >= self._settle:
            self._restless_since = None
            return listing if self.pending else None
        if self._restless_since is None or now - self._restless_since < self._longest_wait:
            return None
        settled = {name: s for name, s in listing.items() if now - self._changed[name] >= self._settle}
        # A file that is just arriving can wait for the next run. One that keeps being written cannot.
        can_wait = all(
            name not in self._taken and now - self._appeared[name] < self._longest_wait
            for name in listing.keys() - settled.keys()
        )
        return settled if settled and can_wait and settled != self._taken else listing

    def unsettled(self, now: float) -> set[str]:
        return {name for name, changed in self._changed.items() if now - changed < self._settle}

    def take(self, files: Listing, now: float) -> None:
        self._taken = files
        self._restless_since = now if self.pending else None
