"""Runs each check on a batch of new rows. A pure function of what the check job measured."""

import numpy as np

from retrainer.core.evaluation.degradation import Expectation, has_degraded
from retrainer.core.evaluation.holdout import Array
from retrainer.core.new_rows.batch import Batch
from retrainer.core.new_rows.degradation import score_of
from retrainer.core.new_rows.inputs import broken_columns, input_finding
from retrainer.core.new_rows.labels import check_labels
from retrainer.core.records import Dataset, Finding

# Changed inputs are harmful only if they cost the champion this share of its skill.
_HARM = 0.05
# They must also fill this share of the newest rows, or this share of a stretch that is large beside the data.
# A model does well enough with odd cells here and there, or after a short outage.
_STILL_BROKEN, _MOSTLY_BROKEN, _LARGE = 0.8, 0.5, 0.05


def findings_in(batch: Batch, rows: Array, champion: Dataset, metric: str) -> list[Finding]:
    """What is wrong with the labels and the inputs of these new rows, given by their numbers."""
    if not len(rows):
        return []
    revised, rows = rows[batch.revised[rows]], rows[~batch.revised[rows]]
    if batch.new is None or batch.reference is None:
        named = batch.describe(rows if len(rows) else revised)
        text = f"The champion cannot score {named}: {batch.summary['unscored'].rstrip('.')}."
        return [Finding(check="new_inputs", text=text, harmful=True)]
    broken, found = broken_columns(batch, rows), list[Finding]()
    sound = np.ones(len(batch.marks), bool)
    for each in broken:
        sound[each.rows] &= not each.matters
    found += filter(None, (check_labels(batch, each, sound, champion) for each in (revised, rows)))
    if not sound.all():
        newest, before = sound[-max(10, len(rows) // 8) :], score_of(batch.reference, metric)
        usual = Expectation(before.metric, before.score or 0, before.skill(), (1 - _HARM) * before.skill())
        large = _LARGE * champion.rows * (~batch.revised).sum() / batch.summary["appended"]
        lasting = any(e.matters and len(e.rows) >= max(large, _MOSTLY_BROKEN * len(e.span)) for e in broken)
        widespread = lasting or (~newest).mean() >= _STILL_BROKEN
        harmful = bool(widespread) and has_degraded(score_of(batch.new.at(~sound), metric), usual, None)
        found.append(input_finding(batch, broken, harmful=harmful))
    return found
