"""A small random forest that shows whether labels can be learned from their rows at all.

Where the world has changed, the champion does badly and this forest does well. On noise both do badly.
"""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
import pandas as pd

from ..common.clean_csv import numbers_of
from ..scoring.predictions import PREDICTION, PROBABILITY
from .sampling import Columns

_MIN_ROWS, _ROWS_PER_TREE, _TREES = 200, 3000, 40


def out_of_bag_predictions(rows: pd.DataFrame, columns: Columns) -> pd.DataFrame | None:
    """Each row as predicted by the trees that did not see it. None without scikit-learn or enough rows."""
    try:
        from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
    except ImportError:
        return None
    if len(rows) < _MIN_ROWS or not columns.used:
        return None
    features = np.column_stack([_ranks(rows[name], columns.types[name]) for name in columns.used])
    labels = rows[columns.target] if columns.classes else _ranks(rows[columns.target], "number")
    forest = (RandomForestClassifier if columns.classes else RandomForestRegressor)(
        _TREES,
        min_samples_leaf=3,
        max_features=min(30, max(1, len(columns.used) // 2)),
        max_samples=min(len(rows), _ROWS_PER_TREE),
        oob_score=True,
        random_state=0,
    )
    with warnings.catch_warnings():
        # About a row that every tree saw.
        warnings.simplefilter("ignore")
        forest.fit(features, labels)
    if not columns.classes:
        return pd.DataFrame({PREDICTION: forest.oob_prediction_})
    shares = np.nan_to_num(forest.oob_decision_function_)
    table = pd.DataFrame(shares, columns=[f"{PROBABILITY}{label}" for label in forest.classes_])
    return table.assign(**{PREDICTION: forest.classes_[shares.argmax(axis=1)]})


def _ranks(cells: pd.Series[str], kind: str) -> Any:
    return pd.Series(numbers_of(cells) if kind == "number" else cells.to_numpy()).rank().fillna(0).to_numpy()
