"""Years of weekly retrains, judged by the gate and by "the higher score on a fresh random split"."""

from collections.abc import Iterator
from concurrent.futures import Executor
from itertools import product

import numpy as np
from scipy.special import expit, ndtri
from sklearn.linear_model import LogisticRegression

from retrainer.core.gate.comparisons import evidence_of
from retrainer.core.gate.holdout import Array, Holdout, Predictions
from retrainer.core.gate.recipe import Change
from retrainer.core.gate.rules import decide
from retrainer.core.spec.sections.promote import Promote
from retrainer.programs.metrics.table import metric_named

WEEKS = 52
HOLDOUT_ROWS = 2000
NEW_HOLDOUT_ROWS = 100
POSITIVE_SHARE = 0.26
CHAMPION_AUC = 0.83
DRIFT_WEEK = 13
WINDOW_WEEKS = 8
STALE = 0.03
NO_CHANGE = Change()
CHANGES = {
    "unchanged data": NO_CHANGE,
    "growing, new recipe": Change(newer_data=True),
    "growing, same recipe": Change(newer_data=True, same_recipe=True),
}


def answers(logits: Array) -> Predictions:
    return Predictions((logits > 0).astype(int), np.column_stack([expit(-logits), expit(logits)]))


def holdout(truth: Array, new: Array | None = None) -> Holdout:
    return Holdout(truth, np.arange(len(truth)), ("no", "yes"), new=new)


def promotes(truth: Array, challenger: Array, champion: Array, new: Array | None, change: Change) -> bool:
    evidence = evidence_of(
        Promote(), "roc_auc", holdout(truth, new), answers(challenger), answers(champion), change
    )
    return decide(Promote(), evidence).outcome == "promoted"


def auc(truth: Array, logits: Array) -> float:
    return holdout(truth).score(metric_named("roc_auc"), answers(logits))


def steady_year(
    random: np.random.Generator, lead: float, alike: float, change: Change = NO_CHANGE
) -> Iterator[tuple[bool, bool]]:
    """Each week's decision by the gate and the naive rule, for a challenger that truly leads by `lead`.

    Scores are normal in each class, and the models' errors have the correlation `alike`. The gate's holdout
    is a moving window, with new rows only if the data grows, and the naive rule gets rows that neither model
    saw, which flatters it.
    """

    def model(truth: Array, shared: Array, true_auc: float) -> Array:
        noise = np.sqrt(alike) * shared + np.sqrt(1 - alike) * random.normal(size=len(truth))
        return np.asarray(np.sqrt(2) * ndtri(true_auc) * truth + noise)

    def rows(count: int) -> tuple[Array, Array, Array]:
        truth, shared = (random.random(count) < POSITIVE_SHARE).astype(int), random.normal(size=count)
        return truth, shared, model(truth, shared, CHAMPION_AUC)

    history = rows(HOLDOUT_ROWS + WEEKS * NEW_HOLDOUT_ROWS)
    for week in range(1, WEEKS + 1):
        window = np.arange(HOLDOUT_ROWS) + week * NEW_HOLDOUT_ROWS
        truth, shared, champion = (each[window] for each in history)
        new = (window > window[-1] - NEW_HOLDOUT_ROWS) & change.newer_data
        gate = promotes(truth, model(truth, shared, CHAMPION_AUC + lead), champion, new, change)
        truth, shared, champion = rows(HOLDOUT_ROWS)
        yield gate, auc(truth, model(truth, shared, CHAMPION_AUC + lead)) > auc(truth, champion)


def drifting_year(random: np.random.Generator, turn: float, *, new_rows: bool) -> tuple[int, int]:
    """For the gate and the naive rule: the weeks that end with a champion 3 points behind the challenger.

    In one week the true weights turn by `turn` degrees. Each challenger is a logistic regression on the
    last eight weeks, and both rules judge on all history.
    """
    first, weekly = 5 * HOLDOUT_ROWS, 5 * NEW_HOLDOUT_ROWS
    week_of = np.concatenate([np.zeros(first), np.repeat(np.arange(1, WEEKS + 1), weekly)])

    def drawn(weeks: Array) -> tuple[Array, Array]:
        rows, angle = random.normal(size=(len(weeks), 8)), np.radians(turn) * (weeks >= DRIFT_WEEK)
        logits = 1.7 * (np.cos(angle) * rows[:, 0] + np.sin(angle) * rows[:, 1]) - 1.5
        return rows, (random.random(len(weeks)) < expit(logits)).astype(int)

    def fitted(chosen: Array) -> Array:
        return np.asarray(LogisticRegression().fit(rows[chosen], truth[chosen]).coef_[0])

    (rows, truth), (future, outcomes) = drawn(week_of), drawn(np.full(10_000, WEEKS))
    stable, lags = random.random(len(truth)) < 0.2, [0, 0]
    champions, since = [fitted((week_of == 0) & ~stable)] * 2, 0
    for week in range(1, WEEKS + 1):
        for rule, held in enumerate((stable, random.random(len(truth)) < 0.2)):
            challenger = fitted((week_of <= week) & (week_of > week - WINDOW_WEEKS) & ~held)
            judged = held & (week_of <= week)
            ours, theirs = rows[judged] @ challenger, rows[judged] @ champions[rule]
            if rule == 0 and promotes(
                truth[judged],
                ours,
                theirs,
                week_of[judged] > since if new_rows else None,
                CHANGES["growing, same recipe"],
            ):
                champions[rule], since = challenger, week
            elif rule == 1 and auc(truth[judged], ours) > auc(truth[judged], theirs):
                champions[rule] = challenger
            behind = auc(outcomes, future @ challenger) - auc(outcomes, future @ champions[rule])
            lags[rule] += week >= DRIFT_WEEK and behind > STALE
    return lags[0], lags[1]


def steady(years: int, change: str, lead: float, alike: float) -> str:
    random = np.random.default_rng(0)
    found = np.array([list(steady_year(random, lead, alike, CHANGES[change])) for _ in range(years)])
    weeks, ever = found.mean(axis=(0, 1)), found.any(axis=1).mean(axis=0)
    case = f"{change:20}  {lead:+9.2f}  {alike:11}"
    return f"{case}  {weeks[0]:11.2%}  {ever[0]:5.0%}   {weeks[1]:12.1%}  {ever[1]:5.0%}"


def drifting(years: int, turn: float, new_rows: bool) -> str:
    random = np.random.default_rng(0)
    lags = np.array([drifting_year(random, turn, new_rows=new_rows) for _ in range(years)])
    (gate, naive), (worst, naive_worst) = lags.mean(axis=0), lags.max(axis=0)
    case = f"{turn} degrees, {'with' if new_rows else 'without'} the new rows' rule"
    return f"{case}: gate {gate:.1f} (at worst {worst}), naive {naive:.1f} ({naive_worst})"


def report(pool: Executor, years: int) -> None:
    calm = [pool.submit(steady, years, *each) for each in product(CHANGES, (-0.01, 0, 0.03), (0.9, 0.7))]
    drifts = [pool.submit(drifting, years, *each) for each in product((45, 90), (True, False))]
    print(f"Promotions over {years} years of {WEEKS} weeks, with {HOLDOUT_ROWS:,} holdout rows")
    print("change                true lead  correlation  gate: weeks  years   naive: weeks  years")
    for each in calm:
        print(each.result(), flush=True)
    print(f"Weeks with a stale champion, of the {WEEKS - DRIFT_WEEK + 1} after a drift")
    for each in drifts:
        print(each.result(), flush=True)
