"""The model of a spec that names none: a blend that is sized to the table, and bagged if that is small.

It must fit in about the time of three plain boosted models, so each member is a cheap one of its kind.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ..fit.training import Training

# Of these, the folds' own models are averaged in place of a refit. That is as good, and quicker.
BAGGED = ("gradient_boosting", "extra_trees")
_FEW_CLASSES, _SMALL, _KERNEL_ROWS = 10, 10_000, 6000


def members_for(training: Training) -> list[dict[str, Any]]:
    """Each member's inputs."""
    table = training.rows
    rows, classes = len(table.labels), len(table.targets[0])
    shared = {
        name: training.settings[name]
        for name in ("half_life", "trend", "random_state")
        if name in training.settings
    }
    small = rows <= _SMALL

    def penalty(strength: float) -> dict[str, Any]:
        return {"C": 1 / strength, "max_iter": 100, "tol": 1e-3} if classes else {"alpha": strength}

    boosting = {
        "model": "gradient_boosting",
        "n_estimators": 250 if classes <= 2 else 150,
        "early_stopping_rounds": 10,
        "learning_rate": 0.15 if small else 0.12,
        "max_leaf_nodes": int(np.clip(np.sqrt(rows) / 5, 8, 63)),
        "min_samples_leaf": min(20, max(2, rows // 50)),
        "max_features": 0.35 if small else 0.5,
        "l2_regularization": 1.0,
    }
    if "free_text" in table.columns.values():
        # Trees see a text only as a score for each class, which adds little where there are many.
        linear = {"model": "linear", "knots": 5, **penalty(0.7 if classes else 10)}
        return [each | shared for each in ([linear] if classes > _FEW_CLASSES else [linear, boosting])]
    trees = {
        "model": "extra_trees",
        "n_estimators": 30,
        "max_features": 0.5,
        "min_samples_leaf": 1 if rows < 2500 else 2,
        **({} if small else {"bootstrap": True, "max_samples": min(0.5, _SMALL / rows)}),
    }
    kernel = {"model": "kernel", "n_components": 200, "kernel_width": 1.4, **penalty(0.06)}
    members = [boosting, {"model": "linear", "knots": 5 if rows < 20 * _SMALL else 0, **penalty(2)}, trees]
    if rows * max(1, classes // 2) <= _KERNEL_ROWS:
        members.append(kernel)
    return [each | shared for each in members]
