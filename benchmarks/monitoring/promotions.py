"""How often live labels undo a promotion: a sound one, and one of a model with 10% more loss."""

from itertools import chain

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from sklearn.ensemble import HistGradientBoostingRegressor

from benchmarks.replay.histories import HISTORIES, TIME, UNSEEN
from retrainer.core.gate.holdout import Array, Holdout, Predictions
from retrainer.core.monitoring.rivals import is_beaten, paired_live
from retrainer.programs.metrics.table import metric_named

CUTS, WORSE, WEEKS = 24, 1.1, pd.Timedelta(weeks=4)


def trials(name: str) -> list[dict[str, object]]:
    """The predecessor has four weeks less data than the sound model. Labels come daily, for four weeks."""
    history = (HISTORIES | UNSEEN)[name]
    rows = history.load()
    truth, times = rows.pop(history.target).to_numpy(), rows.pop(TIME)
    features = rows.apply(lambda cells: cells.rank(method="dense")).assign(
        hour=times.dt.hour, weekday=times.dt.weekday
    )
    classes = ("0", "1") if len(np.unique(truth)) == 2 else ()
    found = list[dict[str, object]]()
    for cut in pd.date_range(times.iloc[len(times) * 3 // 10], times.max() - WEEKS, periods=CUTS):
        later = ((times >= cut) & (times < cut + WEEKS)).to_numpy()

        def fitted(until: pd.Timestamp, *, shuffled: bool = False, later: Array = later) -> Array:
            labels = truth[seen := (times < until).to_numpy()]
            labels = np.random.RandomState(0).permutation(labels) if shuffled else labels
            model = HistGradientBoostingRegressor(max_features=0.5, early_stopping=False, random_state=0)
            return np.asarray(model.fit(features[seen], labels).predict(features[later]))

        looks = np.cumsum(np.bincount((times[later] - cut).dt.days))
        models = fitted(cut - WEEKS), fitted(cut), fitted(cut, shuffled=True)
        found += [{"history": name} | each for each in _verdicts(truth[later], classes, looks, *models)]
    return found


def _verdicts(
    truth: Array, classes: tuple[str, ...], looks: Array, before: Array, sound: Array, spoiled: Array
) -> list[dict[str, object]]:
    metric = metric_named("roc_auc" if classes else "rmse")

    def answers(said: Array) -> Predictions:
        return (
            Predictions((said > 0.5).astype(int), np.column_stack([1 - said, said]))
            if classes
            else Predictions(said)
        )

    def loss(said: Array) -> float:
        score = Holdout(truth[: len(said)], np.arange(len(said)), classes).score(metric, answers(said))
        return 1 - score if classes else score

    def worsened(start: Array, end: Array) -> Array:
        """So far from `start` towards `end` that it has 10% more loss than the predecessor."""
        return np.asarray(
            start
            + brentq(lambda n: loss(start + n * (end - start)) - WORSE * loss(before), 0, 1) * (end - start)
        )

    def is_undone(said: Array, count: int) -> bool:
        rows = Holdout(truth[:count], np.arange(count), classes)
        found = paired_live(metric, rows, answers(said[:count]), answers(before[:count]))
        return found is not None and is_beaten(found, metric)

    noise = np.random.RandomState(0).randn(len(truth)) * 3 * truth.std()
    promoted = {
        "sound": sound,
        "the predecessor with noise": worsened(before, before + noise),
        "the predecessor, half blind": worsened(before, spoiled),
    } | (
        {"the sound one, half blind": worsened(sound, spoiled)} if loss(sound) < WORSE * loss(before) else {}
    )
    counts = [int(each) for each in looks if each >= 20]
    return [
        {
            "promoted": kind,
            "paired bound": any(is_undone(said, count) for count in counts),
            "lower score, weekly": any(loss(said[:count]) > loss(before[:count]) for count in counts[6::7]),
            "loss ratio": loss(said) / loss(before),
        }
        for kind, said in promoted.items()
    ]


def report(found: list[list[dict[str, object]]]) -> bool:
    table = pd.DataFrame(chain(*found))
    print("Share of promotions that are rolled back within four weeks")
    print(table.groupby(["promoted", "history"]).mean().round(3).to_string())
    print(overall := table.drop(columns="history").groupby("promoted").mean().round(3))
    undone = overall["paired bound"]
    return bool(undone["sound"] <= 0.05 and undone.drop("sound").min() >= 0.9)
