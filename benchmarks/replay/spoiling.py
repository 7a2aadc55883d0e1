"""The ways in which a batch goes bad."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from benchmarks.replay.histories import History

Spoiler = Callable[[pd.DataFrame, History], pd.DataFrame]


def _flipped(rows: pd.DataFrame, history: History) -> pd.DataFrame:
    labels = rows[history.target]
    return rows.assign(**{history.target: labels.max() + labels.min() - labels})


def _shuffled(rows: pd.DataFrame, history: History) -> pd.DataFrame:
    return rows.assign(**{history.target: rows[history.target].sample(frac=1, random_state=0).to_numpy()})


def _recoded(rows: pd.DataFrame, history: History) -> pd.DataFrame:
    codes = rows[history.code]
    return rows.assign(
        **{history.code: "wx_" + codes if codes.dtype == object else codes.rank(method="dense") + 1}
    )


SPOILERS: dict[str, Spoiler] = {
    "labels flipped": _flipped,
    "labels shuffled": _shuffled,
    "labels all 0": lambda rows, history: rows.assign(**{history.target: 0}),
    "target x 100": lambda rows, history: rows.assign(**{history.target: rows[history.target] * 100}),
    "feature x 100": lambda rows, history: rows.assign(**{history.quantity: rows[history.quantity] * 100}),
    "codes changed": _recoded,
    "column blank": lambda rows, history: rows.assign(**{history.quantity: np.nan}),
    "leak": lambda rows, history: rows.assign(settled=rows[history.target] * 2 + 1),
    "batch repeated": lambda rows, _: pd.concat([rows, rows]),
}
# Which of a batch's rows are spoiled, from its length.
EXTENTS: dict[str, Callable[[int], np.typing.NDArray[np.bool_]]] = {
    "whole": lambda count: np.ones(count, bool),
    "last third": lambda count: np.arange(count) >= 2 * count // 3,
    "random third": lambda count: np.random.default_rng(0).random(count) < 1 / 3,
}


def spoil(batch: pd.DataFrame, history: History, how: str, extent: str) -> pd.DataFrame:
    chosen = EXTENTS[extent](len(batch))
    return pd.concat([batch[~chosen], SPOILERS[how](batch[chosen], history)]).sort_index(kind="stable")
