"""The network that PyTorch and TensorFlow both train: its shape, first weights, batches and schedule."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from ...portable import portable
from ..fit.learner import Examples, Method, TabularLearner
from ..fit.process_group import ProcessGroup
from ..fit.tabular_fit import TabularFit

ROWS_AT_ONCE = 16_384
_MAX_CATEGORIES = 1000


def method(
    learner: Callable[[Examples, dict[str, Any], ProcessGroup], TabularLearner], settings: dict[str, Any]
) -> Method:
    patience = settings["patience"]
    halve_after = max(1, patience // 3) if patience else 5
    fit = partial(TabularFit, learner, _encoder, portable("network").ScaledNumbers())
    return Method(fit, "epoch", settings["epochs"], patience, halve_after)


def untrained(examples: Examples, settings: dict[str, Any]) -> Any:
    """A `portable.network.Network` that gives about the answers of a constant."""
    random, count = np.random.default_rng(settings["random_state"]), examples.categories
    sizes = examples.features[:, :count].max(axis=0).astype(np.int64) + 2
    offsets = np.cumsum(sizes) - sizes + 1
    width = settings["embedding_size"] or int(np.clip(np.sqrt(sizes.max(initial=0)), 4, 16))
    table = random.normal(scale=0.1, size=(sizes.sum(), width))
    # No training row is unseen, so these stay at zero, and say nothing.
    table[offsets - 1] = 0
    weights = [table]
    first = count * table.shape[1] + examples.features.shape[1] - count
    for wide, high in pairwise(
        [first, *[settings["hidden_size"]] * settings["layers"], examples.classes or 1]
    ):
        weights += [random.uniform(-(wide**-0.5), wide**-0.5, (wide, high)), np.zeros(high)]
    if examples.classes:
        weights[-1] = np.log(
            (np.bincount(examples.targets, minlength=examples.classes) + 1) / len(examples.targets)
        )
    return portable("network").Network(offsets, [each.astype(np.float32) for each in weights])


def training_rows(network: Any, examples: Examples) -> list[Any]:
    """The codes, the numbers, the targets and, if there are any, the weights."""
    weights = (
        [] if examples.weights is None else [(examples.weights / examples.weights.mean()).astype(np.float32)]
    )
    return [*network.split(examples.features), examples.targets, *weights]


def batch_size(examples: Examples, settings: dict[str, Any]) -> int:
    """For all ranks together. By default about 32 batches an epoch, of 32 to 1,024 rows."""
    rows = len(examples.targets)
    return int(min(rows, settings["batch_size"] or 2 ** np.clip(round(np.log2(rows / 32)), 5, 10)))


def epoch_order(rows: int, seed: int, epoch: int) -> Any:
    """Drawn afresh from the seed, so every rank and every attempt has the same."""
    return np.random.default_rng([seed, epoch]).permutation(rows)


def _encoder(numbers: list[int], categories: list[int]) -> Any:
    codes = portable("encoders").Ordinal(
        handle_unknown="use_encoded_value",
        unknown_value=-1,
        min_frequency=3,
        max_categories=_MAX_CATEGORIES,
        dtype=np.float32,
    )
    scaled = portable("network").ScaledNumbers()
    return portable("encoders").Columns([("categories", codes, categories), ("numbers", scaled, numbers)])
