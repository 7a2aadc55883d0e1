"""The model of a spec that names none: a blend that is sized to the table.

It must fit 10,000 rows in about ten CPU seconds, so each member is a cheap one of its kind.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ..catalog.hyperparameters import FOR_ANY_MODEL
from ..fit.sklearn_estimators import FEW_CLASSES
from ..fit.target_scale import is_amount
from ..fit.training import Training

_SMALL, _LARGE, _KERNEL_ROWS = 10_000, 70_000, 6000
# Boosting grows a tree for each class, and a forest holds every class's share in every leaf.
_MOST_TREES, _MOST_SHARES = 360, 50_000


def members_for(training: Training) -> list[dict[str, Any]]:
    """Each member's inputs."""
    shared = {name: each for name, each in training.settings.items() if name in FOR_ANY_MODEL - {"folds"}}
    return [each | shared for each in _members(training)]


def _members(training: Training) -> list[dict[str, Any]]:
    table = training.rows
    rows, classes = len(table.labels), len(table.targets[0])

    def penalty(strength: float) -> dict[str, Any]:
        # The gradient that `tol` bounds shrinks as the classes grow in number.
        tolerance = 1e-3 * min(1, FEW_CLASSES / max(1, classes))
        return {"C": 1 / strength, "max_iter": 100, "tol": tolerance} if classes else {"alpha": strength}

    if "free_text" in table.columns.values():
        # Trees see a text only as a score for each class, which adds little where there are many.
        linear = {"model": "linear", "knots": 5, **penalty(0.7 if classes else 10)}
        linear |= {"tol": 1e-3} if classes else {}
        return [linear] if classes > FEW_CLASSES else [linear, _boosting(rows, classes, quick=True)]
    trees = {
        "model": "extra_trees",
        "n_estimators": 30,
        "max_features": 0.5,
        "min_samples_leaf": 1 if rows < 2500 else 2,
        **({} if rows <= _SMALL else {"bootstrap": True, "max_samples": min(0.5, _SMALL / rows)}),
    }
    kernel = {"model": "kernel", "n_components": 200, "kernel_width": 1.4, **penalty(0.06)}
    if classes > FEW_CLASSES:
        network = {"model": "neural_network", "units": 128, "depth": 1, "alpha": 0.03}
        return [
            {"model": "linear", **penalty(1)},
            network | {"max_iter": int(np.clip(200_000 / rows, 5, 150))},
            trees | {"max_leaf_nodes": _MOST_SHARES // classes},
            *([_boosting(rows, classes)] if classes <= 3 * FEW_CLASSES else []),
        ]
    linear = {"model": "linear", "knots": 5 if rows < 20 * _SMALL else 0, **penalty(2)}
    members = [boosting := _boosting(rows, classes), linear, trees]
    # In every fold too, since Poisson's loss cannot be fitted to zeros alone.
    parts = [table.labels, *(table.labels[~held] for held in training.folds)]
    amounts = not classes and all(map(is_amount, parts))
    if rows <= _LARGE and classes <= 2:
        other = {"loss": "squared_error", "log_target": True} if training.median else {"loss": "poisson"}
        members.append(boosting | {"ratios": 6, "random_state": 1} | (other if amounts else {}))
    if rows <= _LARGE and amounts:
        members.append(linear | {"log_target": not training.median})
    return [*members, kernel] if rows * max(1, classes // 2) <= _KERNEL_ROWS else members


def _boosting(rows: int, classes: int, *, quick: bool = False) -> dict[str, Any]:
    """It takes fewer and longer steps on a larger table, and with more classes."""
    rounds = _MOST_TREES / 2 if quick else float(np.interp(rows, [20_000, 100_000], [1, 0.5])) * _MOST_TREES
    rounds = max(rounds / classes * 1.5, 40) if classes > 2 else rounds
    return {
        "model": "gradient_boosting",
        "n_estimators": round(rounds),
        "early_stopping_rounds": max(10, round(rounds / 30)),
        "learning_rate": round(min(0.2, 36 / rounds if classes <= 2 else 16 / rounds), 3),
        "max_leaf_nodes": int(np.clip(np.sqrt(rows) / 5, 8, 63)),
        "min_samples_leaf": min(10 if rows <= _LARGE else 20, max(2, rows // 100)),
        "max_features": 0.35 if rows <= _SMALL else 0.5,
        "l2_regularization": 1.0,
    }
