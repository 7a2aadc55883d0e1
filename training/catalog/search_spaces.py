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


# With time order, the random trials draw one of these. None counts old rows in full.
HALF_LIVES = (None, 0.15, 0.4, 0.05)
ANCHORS = 5
_MANY_CLASSES = 50


def sklearn_search(rows: int, classes: int) -> Search:
    return _sklearn_guesses(rows, classes), partial(_sklearn_draw, rows, classes)


def xgboost_search(rows: int, classes: int) -> Search:
    return _XGBOOST_GUESSES, _xgboost_draw


def network_search(rows: int, classes: int) -> Search:
    return _NETWORK_GUESSES, _network_draw


def pretrained_search(rows: int, classes: int) -> Search:
    def draw(_: int, random: Random) -> Inputs:
        rate = float(f"{10 ** random.uniform(-5.5, -3.7):.2g}")
        return {
            "epochs": random.choice((3, 5, 10)),
            "learning_rate": rate,
            "batch_size": random.choice((16, 32)),
        }

    tuned: list[Inputs] = [{"epochs": 5, "learning_rate": each} for each in (2e-5, 7e-5, 7e-6)]
    return [{"epochs": 0}, *tuned], draw


def _sklearn_guesses(rows: int, classes: int) -> list[Inputs]:
    leaf, regression, large = min(20, max(2, rows // 50)), not classes, rows > 10_000
    trees: Inputs = {"n_estimators": 120 if rows < 20_000 else 60, "min_samples_leaf": max(1, rows // 4000)}
    # Boosting grows a tree for each class.
    rate = 0.08 if classes > 2 or large else 0.05
    boosting = _BOOSTING | {"min_samples_leaf": leaf, "l2_regularization": 1.0, "learning_rate": rate}
    kernel: Inputs = {"model": "kernel", "n_components": 400}
    stochastic: Inputs = {
        "model": "gradient_boosting",
        "subsample": 0.6,
        "n_estimators": 400,
        "learning_rate": 0.03,
    }
    stochastic |= {"max_depth": 4, "max_features": 0.25, "min_samples_leaf": 5}
    # Ignored for a quantity that can be negative.
    in_logs: Inputs = {"log_target": True} if regression else {}
    guesses: list[Inputs] = [
        # The quickest first, so that even a short sweep has a result.
        {"model": "linear", "knots": 5, **_penalty(1, regression)},
        boosting
        | {"max_leaf_nodes": 48 if large else 16, "max_features": 0.3, "min_samples_leaf": max(2, leaf // 2)},
        {"model": "extra_trees", "max_features": 0.6, **trees},
        boosting | {"max_leaf_nodes": 31 if large else 8, "max_features": 0.3, "ratios": 6, **in_logs},
        *([{"model": "linear", "knots": 5, "alpha": 3, **in_logs}] if regression else []),
        boosting | {"max_leaf_nodes": 12 if large else 5, "max_features": 0.2, "learning_rate": 0.08},
        kernel | {"kernel_width": 2, **_penalty(0.02, regression)},
        {"model": "linear"},
        {"model": "random_forest", "max_features": 0.25, **trees, "min_samples_leaf": max(1, rows // 2500)},
        *([stochastic] if rows < 5000 and classes <= 2 else []),
        kernel | {"kernel_width": 0.8, **_penalty(0.15, regression), "n_components": 800},
        _network(rows, 128, 1.5 if rows < 5000 else 0.1, 1500),
        boosting | {"max_leaf_nodes": 128 if large else 48, "max_features": 0.6},
        {"model": "linear", "knots": 8, **_penalty(15, regression)},
    ]
    if classes <= _MANY_CLASSES:
        return guesses
    # A tree for each of so many classes would take all the time, and splines learn the rare ones by heart.
    return [{"model": "linear"}, *(each for each in guesses if each["model"] in ("kernel", "neural_network"))]


def guesses_in_time(rows: int, guesses: list[Inputs]) -> list[Inputs]:
    """With time order, these come first. The first ANCHORS of them err in unlike ways as data drifts."""
    if "model" not in guesses[0]:
        return [guesses[0], *(guesses[0] | {"half_life": each} for each in HALF_LIVES if each), *guesses[1:]]
    # A fixed number of rounds, since stopping on one later period stops too soon when the data drifts.
    boosting: Inputs = {"model": "gradient_boosting", "n_estimators": 150, "early_stopping": False}
    boosting |= {"learning_rate": 0.08, "max_features": 0.7, "min_samples_leaf": min(20, max(2, rows // 50))}
    trees: Inputs = {"model": "extra_trees", "n_estimators": 50, "max_features": 0.6}
    trees |= {"min_samples_leaf": max(3, rows // 15_000)}
    if all(each["model"] != "gradient_boosting" for each in guesses):
        return [guesses[0], guesses[0] | {"half_life": 0.4}, *guesses[1:]]
    linear, stopped, _, *others = guesses
    return [
        boosting | {"n_estimators": 250, "max_features": 0.3, "max_leaf_nodes": 48},
        trees | {"max_features": 1.0, "min_samples_leaf": max(2, rows // 20_000), "half_life": 0.4},
        linear,
        boosting | {"half_life": 0.4},
        _network(rows, 128, 1.5 if rows < 2000 else 0.1, 2000) | {"half_life": 0.4, "trend": False},
        boosting | {"half_life": 0.15, "trend": False},
        trees | {"half_life": 0.15},
        linear | {"half_life": 0.05},
        boosting | {"trend": False},
        stopped,
        *others,
    ]


def catboost_guesses(rows: int) -> list[Inputs]:
    """For an environment that has CatBoost."""
    shared: Inputs = {"model": "catboost", "n_estimators": 1500, "early_stopping_rounds": 50}
    rate = 0.1 if rows > 10_000 else 0.05
    return [shared | {"depth": depth, "learning_rate": rate} for depth in (6, 4, 8)]


def _network(rows: int, units: int, alpha: float, steps: int) -> Inputs:
    # scikit-learn's batches have 200 rows.
    epochs = min(300, max(10, round(200 * steps / max(200, rows))))
    return {"model": "neural_network", "units": units, "alpha": alpha, "max_iter": epochs}


def _sklearn_draw(rows: int, classes: int, number: int, source: Random) -> Inputs:
    regression = not classes
    leaf = round(_between(source, 1, min(100, max(5, rows / 20))))
    columns = round(_between(source, 0.15, 1), 2)
    boosting = _BOOSTING | {
        "learning_rate": _between(source, 0.02, 0.1),
        "max_leaf_nodes": round(_between(source, 3, min(256, max(8, rows / 40)))),
        "l2_regularization": _between(source, 0.01, 30),
        "max_features": columns,
        "min_samples_leaf": leaf,
        "random_state": number,
    }
    linear: Inputs = {"model": "linear", "knots": source.choice([0, 3, 4, 6, 10])}
    trees: Inputs = {
        "model": source.choice(["extra_trees", "random_forest"]),
        "n_estimators": 150 if rows < 20_000 else 80,
        "min_samples_leaf": math.ceil(leaf / 8) + rows // 20_000,
        "max_features": columns,
    }
    kernel: Inputs = {"model": "kernel", "n_components": 800, "kernel_width": _between(source, 0.4, 3)}
    kernel |= _penalty(_between(source, 0.003, 1), regression)
    network = _network(rows, source.choice([64, 128]), _between(source, 0.01, 3), source.choice([800, 2500]))
    linear |= _penalty(_between(source, 0.01, 100), regression)
    if classes > _MANY_CLASSES:
        return [linear | {"knots": 0}, kernel, network][number % 3]
    with_ratios = boosting | {"ratios": source.choice([4, 6, 8])}
    return [boosting, kernel, with_ratios, trees, boosting, linear, with_ratios, network][number % 8]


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
