"""How often a routine challenger is refused on real rows: a sound one, and one with 10% more loss."""

from collections.abc import Iterator
from concurrent.futures import Executor
from itertools import chain, product

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from sklearn.ensemble import HistGradientBoostingRegressor

from benchmarks.public_data import path_of
from benchmarks.replay.histories import HISTORIES, TIME
from retrainer.core.gate.comparisons import evidence_of
from retrainer.core.gate.holdout import Array, Holdout, Predictions
from retrainer.core.gate.recipe import Change
from retrainer.core.gate.rules import decide
from retrainer.core.spec.sections.promote import Promote
from retrainer.programs.metrics.bootstrap import time_blocks
from retrainer.programs.metrics.table import metric_named

SIZES = (300, 1000, 5000)
CUTS, WORSE = 12, 1.1


def trials(name: str) -> list[dict[str, object]]:
    """At each cut, models are fitted on the rows before it, and judged on the next ones."""
    history = HISTORIES[name]
    rows = history.load()
    truth, times = rows.pop(history.target).to_numpy(), rows.pop(TIME).dt
    features = rows.apply(lambda cells: cells.rank(method="dense")).assign(
        hour=times.hour, weekday=times.weekday
    )
    classes = ("0", "1") if len(np.unique(truth)) == 2 else ()
    found = list[dict[str, object]]()
    for cut in np.linspace(0.3 * len(truth), len(truth) - max(SIZES), CUTS).astype(int):
        later = slice(cut, cut + max(SIZES))

        def fitted(seed: int, labels: Array, cut: int = cut, later: slice = later) -> Array:
            model = HistGradientBoostingRegressor(max_features=0.5, early_stopping=False, random_state=seed)
            return np.asarray(model.fit(features[:cut], labels).predict(features[later]))

        noise = np.random.RandomState(0).permutation(truth[:cut])
        models = fitted(0, truth[:cut]), fitted(1, truth[:cut]), fitted(2, noise)
        found += _verdicts(truth[later], classes, *models)
    return found


def _verdicts(
    truth: Array, classes: tuple[str, ...], champion: Array, sound: Array, spoiled: Array
) -> Iterator[dict[str, object]]:
    """The worse challenger is the sound one, mixed with so much of a model of shuffled labels."""
    metric = metric_named("roc_auc" if classes else "rmse")

    def answers(said: Array) -> Predictions:
        return (
            Predictions((said > 0.5).astype(int), np.column_stack([1 - said, said]))
            if classes
            else Predictions(said)
        )

    def loss(said: Array, rows: slice = slice(None)) -> float:
        score = Holdout(truth[rows], np.arange(len(said[rows])), classes).score(metric, answers(said[rows]))
        return 1 - score if classes else score

    share = brentq(lambda share: loss(sound + share * (spoiled - sound)) - WORSE * loss(champion), 0, 1)
    challengers = {"sound": sound, "10% worse": sound + share * (spoiled - sound)}
    for (kind, ours), size in product(challengers.items(), SIZES):
        for rows in (slice(start, start + size) for start in range(0, len(truth) - size + 1, 1000)):
            order = np.arange(size)
            holdout = Holdout(truth[rows], order, classes, time_blocks(order, order))
            evidence = evidence_of(
                Promote(),
                metric.name,
                holdout,
                answers(ours[rows]),
                answers(champion[rows]),
                Change(True, True),
            )
            gate, naive = (
                decide(Promote(), evidence).outcome != "promoted",
                loss(ours, rows) > loss(champion, rows),
            )
            yield {"challenger": kind, "rows": size, "gate": gate, "higher score wins": naive}


def report(pool: Executor) -> None:
    path_of("history")
    found = pd.DataFrame(chain(*pool.map(trials, HISTORIES))).groupby(["challenger", "rows"])
    print("Share of routine challengers that are refused")
    print(found.mean().round(3).assign(cases=found.size()))
