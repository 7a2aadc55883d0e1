"""Runs each check on a batch of new rows. A pure function of what the check job measured."""

import numpy as np

from retrainer.core.evaluation.degradation import Expectation, has_degraded
from retrainer.core.evaluation.holdout import Array
from retrainer.core.new_rows.batch import Batch
from retrainer.core.new_rows.labels import check_labels
from retrainer.core.new_rows.standing import score_of
from retrainer.core.records import Dataset, Finding
from retrainer.training.checks.broken_columns import EXCESS, broken_column, by_importance, describe_columns

# Broken inputs are harmful if they cost the champion this share of its skill, and either the newest rows
# still have them or they are this share of its rows. A model does well enough after a short outage.
_HARM = 0.05


def findings_in(batch: Batch, rows: Array, champion: Dataset, metric: str) -> list[Finding]:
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
    lasting = count >= _HARM * champion.rows or (~sound[-max(10, len(rows) // 8) :]).mean() >= EXCESS
    before = score_of(batch.reference, metric)
    usual = Expectation(before.metric, before.score or 0, before.skill(), (1 - _HARM) * before.skill())
    harmful = bool(
        lasting and usual.least > 0 and has_degraded(score_of(batch.new.at(~sound), metric), usual, None)
    )
    span = np.unique(np.concatenate([each.span for each in broken if each.matters]))
    shares = ((each, np.isin(span, each.rows).mean()) for each in broken)
    said = describe_columns((each.name, each.kind, share, each.usual) for each, share in shares if share)
    text = f"Inputs have changed in {batch.describe(span)}: {said}."
    return [*found, Finding(check="new_inputs", text=text, harmful=harmful)]
