"""The checks of a batch of new rows. A pure function of what the check job measured.

A healthy champion also does worse on later rows, so each test of the labels asks for far more than a fall.
"""

import math
from collections.abc import Callable

import numpy as np

from retrainer.core.gate.holdout import Array
from retrainer.core.gate.thresholds import THRESHOLDS
from retrainer.core.new_rows.batch import CheckedRows, Scored
from retrainer.core.new_rows.rank_correlation import RankCorrelation, expected_on, rank_correlation
from retrainer.core.records import Dataset, Finding
from retrainer.programs.checks.broken_columns import (
    EXCESS,
    broken_column,
    by_importance,
    describe_columns,
    span_of,
    stretches,
)
from retrainer.programs.checks.row_diff import is_sorted, longest_run
from retrainer.programs.common.errors import listed

# Each test must hold by this many standard errors.
_SURE = 3
# The share of its usual rank correlation under which a model no longer ranks the labels.
_GONE = 0.35
# The share under which the labels count as noisy, if a fresh model also falls that far.
_NOISY = 0.85
_LEAST_BACKWARDS = 0.2
_SCALE_JUMP = 3
# The share of rows with a class that the champion does not know. A third class is seldom meant.
_UNKNOWN_OF_TWO, _UNKNOWN_OF_MANY = 0.02, 0.25
# For any test, and for one that counts labels.
_FEWEST_ROWS, _MIN_ROWS = 5, THRESHOLDS.min_rows

# Gives the evidence in words, if these rows fail.
Test = Callable[[Array], str | None]
# Broken inputs are harmful if the newest rows still have them, or they are this share of the champion's rows.
# The champion's score on them is no guide: it may pass over a new code, from which a challenger would learn.
_MANY = 0.05


def check_labels(batch: CheckedRows, rows: Array, sound_inputs: Array, champion: Dataset) -> Finding | None:
    """`rows` are the numbers of the new rows to judge. A model cannot rank those with broken inputs."""
    if batch.new is None or batch.reference is None or len(rows) < _FEWEST_ROWS:
        return None
    tests = LabelTests(batch, batch.new, batch.reference, champion)
    # In a batch that is sorted by its label, any stretch looks wrong.
    ordered, sound = not is_sorted(batch.new.truth[rows]), rows[sound_inputs[rows]]
    stuck = tests.longest_run(rows) if ordered else rows
    if evidence := tests.one_value(stuck):
        return Finding(check="new_labels", text=f"In {batch.describe(stuck)}, {evidence}.")
    whole: Test = tests.unknown_classes if champion.task == "classification" else tests.scale
    # Noise is scattered over a batch. In a short stretch it is one odd day or one odd customer.
    scans = [(whole, rows, 8), (tests.ranking, sound, 8), (tests.backwards, rows, 8), (tests.noise, sound, 2)]
    for test, chosen, parts in scans:
        if failed := [each for each in stretches(chosen, parts if ordered else 1) if test(each)]:
            span = span_of(chosen, failed)
            named = next(each for each in (_narrowed(batch.new, chosen, span), span, *failed) if test(each))
            return Finding(check="new_labels", text=f"In {batch.describe(named)}, {test(named)}.")
    # As when one region exports its labels the other way round.
    for segment, chosen in batch.segments(rows):
        if evidence := tests.backwards(chosen):
            text = f"Where {segment}, in {batch.describe(chosen)}, {evidence}."
            return Finding(check="new_labels", text=text)
    return None


def _narrowed(new: Scored, rows: Array, span: Array) -> Array:
    """The stretch in which the champion errs as it does in the span, and not as it does in the other rows."""
    predictions, inside = new.predictions, np.isin(rows, span)
    if inside.all():
        return span
    if predictions.probabilities is not None:
        errors = 1 - predictions.probabilities[rows, new.truth[rows]]
    else:
        errors = abs(predictions.predicted - new.truth)[rows]
        errors = errors > 0 if new.holdout.classes else np.searchsorted(np.sort(errors), errors)
    sums = np.concatenate([[0], np.cumsum(errors - (errors[inside].mean() + errors[~inside].mean()) / 2)])
    end = int((sums - np.minimum.accumulate(sums)).argmax())
    return rows[sums[: end + 1].argmin() : end] if end else span


class LabelTests:
    def __init__(self, batch: CheckedRows, new: Scored, reference: Scored, champion: Dataset) -> None:
        self._batch, self._new, self._reference, self._champion = batch, new, reference, champion
        self._target = repr(champion.preparation.target)
        self._usual = rank_correlation(reference)
        self._usually_learned = rank_correlation(batch.learned[1]) if batch.learned else None

    def longest_run(self, rows: Array) -> Array:
        start, length = longest_run(self._new.truth[rows])
        return rows[start : start + length]

    def one_value(self, rows: Array) -> str | None:
        new, longest = self._new.at(rows), self._batch.summary["longest_run"]
        if np.ptp(new.truth) or len(rows) < max(_MIN_ROWS, 2 * longest):
            return None
        label, rated = new.truth[0], new.predictions.probabilities
        others = (new.predictions.predicted != label) if rated is None else 1 - rated[:, label]
        if others.sum() < 10:
            return None
        value = repr(new.holdout.classes[label]) if new.holdout.classes else f"{label:g}"
        return (
            f"{self._target} is always {value}. The champion's data never had one value for more than "
            f"{longest:,} rows in a row"
        )

    def unknown_classes(self, rows: Array) -> str | None:
        classes = np.array(self._new.holdout.classes)[self._new.truth[rows]]
        unknown = ~np.isin(classes, list(self._champion.labels))
        share = _UNKNOWN_OF_TWO if len(self._champion.labels) == 2 else _UNKNOWN_OF_MANY
        if unknown.sum() < max(_MIN_ROWS, share * len(rows)):
            return None
        labels = listed(sorted(map(str, set(classes[unknown]))), 4)
        return f"{unknown.mean():.0%} have a {self._target} that the champion's data never had: {labels}"

    def scale(self, rows: Array) -> str | None:
        truth, usual = abs(self._new.truth[rows]), abs(self._reference.truth)
        ours, theirs = (
            abs(each.predictions.predicted).mean() for each in (self._new.at(rows), self._reference)
        )
        recent, largest = self._batch.summary["recent_scale"], self._batch.summary.get("largest")
        # A few such rows hardly move a mean, but they spoil a fit.
        if largest and truth.max() > _SCALE_JUMP**2 * max(
            largest, abs(self._new.predictions.predicted).max()
        ):
            return (
                f"{self._target} seems to be in another unit. It reaches {truth.max():,.4g}, where the "
                f"champion's data ends at {largest:,.4g}"
            )
        if not min(truth.mean(), usual.mean(), ours, theirs, recent) > 0:
            return None
        # Against both, since broken inputs move the predictions, and a season moves the labels.
        jumps = [math.log(truth.mean() / each) for each in (ours * usual.mean() / theirs, recent)]
        error = max(each.std() / each.mean() for each in (truth, usual)) / math.sqrt(len(rows))
        if jumps[0] * jumps[1] < 0 or min(map(abs, jumps)) - _SURE * error < math.log(_SCALE_JUMP):
            return None
        return (
            f"{self._target} seems to be in another unit. Its mean size is {truth.mean():,.4g}, where the "
            f"champion predicts {ours:,.4g} and the rows before had {recent:,.4g}"
        )

    def ranking(self, rows: Array) -> str | None:
        if (found := self._fallen(rows, _GONE)) is None:
            return None
        return (
            self.backwards(rows)
            or f"the champion's predictions no longer rank {self._target}: {self._compared(found)}"
        )

    def backwards(self, rows: Array) -> str | None:
        """Broken inputs may leave a model blind, but they do not turn it round."""
        found = self._fallen(rows, _GONE)
        if found is None or found.value > -max(_LEAST_BACKWARDS, _SURE * found.standard_error):
            return None
        return f"the champion's predictions rank {self._target} backwards: {self._compared(found)}"

    def noise(self, rows: Array) -> str | None:
        learned, usual = self._batch.learned, self._usually_learned
        if learned is None or usual is None or (found := self._fallen(rows, _NOISY)) is None:
            return None
        fresh = rank_correlation(learned[0].at(rows))
        if fresh is None or not _is_below(fresh, _NOISY, usual.value, usual.standard_error):
            return None
        return (
            f"{self._target} seems to be partly noise. For the champion, {self._compared(found)}. A model "
            f"fitted on the new rows gets only {fresh.value:.2f}, and {usual.value:.2f} on the rows before"
        )

    def _fallen(self, rows: Array, share: float) -> RankCorrelation | None:
        """The champion's correlation on these rows, if that is surely under this share of its usual one."""
        new, usual = self._new.at(rows), self._usual
        if usual is None or usual.value <= 0 or (found := rank_correlation(new)) is None:
            return None
        expected = expected_on(new, self._reference, usual.value)
        return found if _is_below(found, share, expected, usual.standard_error) else None

    def _compared(self, found: RankCorrelation) -> str:
        assert self._usual is not None
        return f"the rank correlation is {found.value:.2f}, and was {self._usual.value:.2f} on its holdout"


def _is_below(found: RankCorrelation, share: float, usual: float, usual_error: float) -> bool:
    return found.value + _SURE * math.hypot(found.standard_error, share * usual_error) < share * usual


def findings_in(batch: CheckedRows, rows: Array, champion: Dataset) -> list[Finding]:
    """What is wrong with the labels and the inputs of these new rows, given by their numbers."""
    if not len(rows):
        return []
    revised, rows = rows[batch.revised[rows]], rows[~batch.revised[rows]]
    if batch.new is None or batch.reference is None:
        named = batch.describe(rows if len(rows) else revised)
        text = f"The champion cannot score {named}: {batch.summary['unscored'].rstrip('.')}."
        return [Finding(check="new_inputs", text=text, harmful=True)]
    anomalies, sound = enumerate(batch.summary.get("anomalies", ())), np.ones(len(batch.marks), bool)
    broken = by_importance(
        broken_column(e, (batch.marks[str(n)] == "1").to_numpy(), rows) for n, e in anomalies
    )
    for each in broken:
        sound[each.rows] &= not each.matters
    found = list(filter(None, (check_labels(batch, each, sound, champion) for each in (revised, rows))))
    if sound.all():
        return found
    count = (~sound).sum() * batch.summary["appended"] / (~batch.revised).sum()
    harmful = bool(count >= _MANY * champion.rows or (~sound[-max(10, len(rows) // 8) :]).mean() >= EXCESS)
    span = np.unique(np.concatenate([each.span for each in broken if each.matters]))
    shares = ((each, np.isin(span, each.rows).mean()) for each in broken)
    said = describe_columns((each.name, each.kind, share, each.usual) for each, share in shares if share)
    text = f"Inputs have changed in {batch.describe(span)}: {said}."
    return [*found, Finding(check="new_inputs", text=text, harmful=harmful)]
