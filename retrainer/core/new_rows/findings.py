"""Runs each check on a batch of new rows. A pure function of what the check job measured."""

import numpy as np

from retrainer.core.evaluation.holdout import Array
from retrainer.core.new_rows.batch import Batch
from retrainer.core.new_rows.labels import check_labels
from retrainer.core.records import Dataset, Finding
from retrainer.training.checks.broken_columns import EXCESS, broken_column, by_importance, describe_columns

# Broken inputs are harmful if the newest rows still have them, or they are this share of the champion's rows.
# The champion's score on them is no guide: it may pass over a new code, from which a challenger would learn.
_MANY = 0.05


def findings_in(batch: Batch, rows: Array, champion: Dataset) -> list[Finding]:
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
