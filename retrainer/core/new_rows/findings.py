"""Runs each check on a batch of new rows. A pure function of what the check job measured."""

import numpy as np

from retrainer.core.evaluation.holdout import Array
from retrainer.core.new_rows.batch import Batch
from retrainer.core.new_rows.degradation import has_fallen, skill_of, usable_metric
from retrainer.core.new_rows.inputs import broken_columns, input_finding
from retrainer.core.new_rows.labels import check_labels
from retrainer.core.records import Dataset, Finding

# Changed inputs are harmful if they fill this share of the newest rows, and cost the champion this share of
# its skill. A model does well enough with odd cells here and there, or with sound rows after them.
_STILL_BROKEN, _HARM = 0.8, 0.05


def findings_in(batch: Batch, rows: Array, champion: Dataset, metric: str) -> list[Finding]:
    """What is wrong with the labels and the inputs of these new rows, given by their numbers."""
    if not len(rows):
        return []
    if batch.new is None or batch.reference is None:
        text = f"The champion cannot score {batch.describe(rows)}: {batch.summary['unscored'].rstrip('.')}."
        return [Finding(check="new_inputs", text=text, harmful=True)]
    broken, found = broken_columns(batch, rows), []
    sound = np.ones(len(batch.marks), bool)
    for each in broken:
        sound[each.rows] &= not each.matters
    if labels := check_labels(batch, rows, sound, champion):
        found.append(labels)
    if not sound.all():
        used, newest = usable_metric(metric, batch.new), sound[-max(10, len(rows) // 8) :]
        least = (1 - _HARM) * skill_of(used, batch.reference)
        harmful = bool((~newest).mean() >= _STILL_BROKEN) and has_fallen(used, batch.new.at(~sound), least)
        found.append(input_finding(batch, broken, harmful=harmful))
    return found
