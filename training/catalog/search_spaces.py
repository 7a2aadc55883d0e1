"""What `sweep: auto` tries for each trainer: good guesses first, then random draws around them.

A timeout may end the sweep at any point, so the order is by what a trial is likely to give for its time.
A change here changes the fingerprint of every auto sweep, so each runs once more.
"""

import math
from collections.abc import Callable
from functools import partial
from random import Random

Inputs = dict[str, bool | int | float | str | None]
# The good guesses, and a function from a draw's number and a source of randomness to its inputs.
Search = tuple[list[Inputs], Callable[[int, Random], Inputs]]

_BOOSTING: Inputs = {"model": "gradient_boosting", "n_estimators": 2000, "early_stopping_rounds": 20}


def sklearn_search(rows: int, classes: int) -> Search:
    return _sklearn_guesses(rows, classes), partial(_sklearn_draw, rows, not classes)


def xgboost_search(rows: int, classes: int) -> Search:
    return _XGBOOST_GUESSES, _xgboost_draw


def network_search(rows: int, classes: int) -> Search:
    return _NETWORK_GUESSES, _network_draw


def _sklearn_guesses(rows: int, classes: int) -> list[Inputs]:
    leaf, regression = min(20, max(2, rows // 50)), not classes
    trees: Inputs = {"n_estimators": 200 if rows < 5000 else 100, "min_samples_leaf": max(1, rows // 10_000)}
    boosting = _BOOSTING | {"min_samples_leaf": leaf, "max_features": 0.5, "l2_regularization": 1.0}
    blend: Inputs = {"model": "blend"}
    extra_trees: Inputs = {"model": "extra_trees", "max_features": 0.5, **trees}
    boosted = boosting | {"learning_rate": 0.07, "max_leaf_nodes": 16 if rows < 30_000 else 48}
    # A blend is usually best, but on more data a short timeout would end it with nothing to show.
    slow = rows * (classes if classes > 2 else 1) > 10_000
    single = [extra_trees, boosted] if classes > 2 else [boosted, extra_trees]
    return [
        # The quickest first, so that even a short sweep has a result.
        {"model": "linear"},
        *([single[0], blend] if slow else [blend, single[0]]),
        single[1],
        {"model": "linear", "knots": 5, **_penalty(3, regression)},
        boosting | {"learning_rate": 0.1, "max_leaf_nodes": 4},
        blend | {"learning_rate": 0.03, "max_features": 0.3, **_penalty(0.1, regression)},
        {"model": "random_forest", "max_features": 0.33, **trees},
        boosting | {"learning_rate": 0.05, "max_leaf_nodes": 96},
    ]


def _sklearn_draw(rows: int, regression: bool, number: int, source: Random) -> Inputs:
    leaf = round(_between(source, 1, min(100, max(5, rows / 20))))
    columns = round(source.uniform(0.2, 1), 2)
    boosting: Inputs = {
        "learning_rate": _between(source, 0.02, 0.15),
        "max_leaf_nodes": round(_between(source, 3, min(256, max(8, rows / 20)))),
        "l2_regularization": _between(source, 0.01, 30),
        "max_features": columns,
    }
    linear = _penalty(_between(source, 0.01, 100), regression) | {"knots": source.choice([0, 3, 4, 6, 10])}
    trees: Inputs = {
        "model": source.choice(["extra_trees", "random_forest"]),
        "n_estimators": 300 if rows < 20_000 else 150,
        "min_samples_leaf": math.ceil(leaf / 4) + rows // 20_000,
        "max_features": columns,
    }
    own = _BOOSTING | boosting | {"min_samples_leaf": leaf}
    blend = {"model": "blend"} | boosting | linear
    return [own, blend, own, trees, blend, {"model": "linear"} | linear][number % 6]


def _penalty(strength: float, regression: bool) -> Inputs:
    return {"alpha": strength} if regression else {"C": float(f"{1 / strength:.3g}")}


_XGBOOST_GUESSES: list[Inputs] = [
    {"max_depth": 4, "learning_rate": 0.05, "colsample_bytree": 0.6, "reg_lambda": 3},
    {"max_depth": 2, "learning_rate": 0.08, "colsample_bytree": 0.8},
    {"max_depth": 9, "learning_rate": 0.03, "colsample_bytree": 0.6, "colsample_bynode": 0.7},
    {"max_depth": 5, "learning_rate": 0.02, "colsample_bytree": 0.4, "min_child_weight": 10},
]


def _xgboost_draw(number: int, source: Random) -> Inputs:
    leaves: Inputs = {
        "grow_policy": "lossguide",
        "max_depth": 0,
        "max_leaves": round(_between(source, 4, 256)),
    }
    return (leaves if number % 3 == 2 else {"max_depth": source.randint(2, 10)}) | {
        "learning_rate": _between(source, 0.015, 0.15),
        "min_child_weight": _between(source, 0.1, 30),
        "subsample": round(source.uniform(0.5, 1), 2),
        "colsample_bytree": round(source.uniform(0.3, 1), 2),
        "reg_lambda": _between(source, 0.1, 30),
        "reg_alpha": _between(source, 0.001, 3),
    }


_NETWORK_GUESSES: list[Inputs] = [
    {"layers": layers, "hidden_size": width, "dropout": dropout, "learning_rate": rate, "refit": True}
    for layers, width, dropout, rate in [
        (2, 128, 0.1, 0.002),
        (1, 64, 0.2, 0.003),
        (3, 256, 0.2, 0.001),
        # With no hidden layer, an additive model.
        (0, 64, 0, 0.01),
    ]
]


def _network_draw(number: int, source: Random) -> Inputs:
    return {
        "layers": source.randint(1, 4),
        "hidden_size": source.choice([32, 64, 128, 256, 512]),
        "dropout": source.choice([0, 0.05, 0.1, 0.2, 0.3, 0.4]),
        "learning_rate": _between(source, 0.0003, 0.006),
        "weight_decay": _between(source, 0.001, 1),
        "refit": True,
    }


def _between(source: Random, low: float, high: float) -> float:
    """Even on a log scale. Three digits, so that every platform draws the same."""
    return float(f"{math.exp(source.uniform(math.log(low), math.log(high))):.3g}")
