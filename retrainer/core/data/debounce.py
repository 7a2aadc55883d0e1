"""Decides, from one look at the data after another, when it is time to train."""

from retrainer.core.data.listing import Listing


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
