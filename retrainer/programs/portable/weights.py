"""A pretrained network's files, which a saved model carries as one more package of its code."""

from __future__ import annotations

from importlib.util import find_spec
from pathlib import Path
from typing import Any

PACKAGE_PREFIX = "retrainer_weights_"


class CarriesWeights:
    """The files are in `folder`. `identity` changes with them. A pickle holds only what is `saved`."""

    folder: Path
    identity: str
    saved: tuple[str, ...] = ("identity",)

    @property
    def package(self) -> str:
        return f"{PACKAGE_PREFIX}{self.identity}"

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.saved}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        found = find_spec(self.package)
        if found is None or not found.submodule_search_locations:
            raise FileNotFoundError(f"The model's folder code/{self.package} is missing.")
        self.folder = Path(found.submodule_search_locations[0]).absolute()
