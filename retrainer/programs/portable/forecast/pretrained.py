"""Chronos-2, which forecasts a series that it was never trained on. It runs on a GPU if there is one."""

from __future__ import annotations

from collections.abc import Collection
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ..weights import CarriesWeights
from .panel import Windows

_VALUES_AT_ONCE = 16_384


class Chronos(CarriesWeights):
    """`categories` are the places of the known columns whose numbers stand for text."""

    saved = ("identity", "categories")

    def __init__(self, folder: Path, identity: str, categories: Collection[int]) -> None:
        self.folder, self.identity, self.categories = folder, identity, categories

    @cached_property
    def network(self) -> Any:
        import torch
        import transformers
        from chronos import Chronos2Pipeline

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        device = "cuda" if torch.cuda.is_available() else "cpu"
        return Chronos2Pipeline.from_pretrained(
            str(self.folder), device_map=device, dtype=torch.float32, use_safetensors=True
        )

    def __call__(self, windows: Windows) -> Any:
        starts = np.argmax(~np.isnan(windows.observed), axis=1)
        # The network works in 32 bits, which would lose the changes of a large and steady series.
        centres, spreads = windows.past[:, -1:], windows.spread[:, None]
        values = (windows.observed - centres) / spreads
        # By length, so that a batch needs little padding.
        order = np.argsort(starts, kind="stable")
        inputs = [self._input(windows, row, values[row], starts[row]) for row in order]
        batch = max(8, _VALUES_AT_ONCE // windows.observed.shape[1], 1 + windows.known_past.shape[2])
        found = self.network.predict_quantiles(inputs, windows.horizon, [0.5], batch_size=batch)[0]
        medians = np.stack([each[0, :, 0].numpy() for each in found])[np.argsort(order)]
        return centres + medians * spreads

    def _input(self, windows: Windows, row: int, values: Any, start: int) -> dict[str, Any]:
        def named(columns: Any) -> dict[str, Any]:
            return {
                str(n): each.astype(str) if n in self.categories else each for n, each in enumerate(columns.T)
            }

        past, future = named(windows.known_past[row, start:]), named(windows.known_future[row])
        return {"target": values[start:], "past_covariates": past, "future_covariates": future}
