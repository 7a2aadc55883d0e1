"""Understands a script's classifier, which may answer in labels, codes, probabilities or logits.

No rule here looks at more than one row's answer, so a row gets the same result alone and in a batch.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..common.cells import canonical_label, is_number, typed_classes
from ..common.errors import InputError
from .predictions import PREDICTION, PROBABILITY

# In standard errors: how much better another order of the classes must fit the holdout.
_CLEARLY = 3


def named_columns(answers: Any, classes: Sequence[str]) -> pd.DataFrame | None:
    """For a model that returns a DataFrame or a dict, and names its classes or its prediction there."""
    if not isinstance(answers, (dict, pd.DataFrame)):
        return None
    table = pd.DataFrame(answers).reset_index(drop=True)
    names = {canonical_label(str(each).replace(PROBABILITY, "", 1)): each for each in table.columns}
    rated = None
    if classes and names.keys() >= set(classes):
        rated = table_of(
            table[[names[each] for each in classes]].to_numpy(dtype=float), classes, logits=False
        )
    if PREDICTION in table.columns and table.shape[1] > 1:
        return table[[PREDICTION]] if rated is None else rated.assign(**{PREDICTION: table[PREDICTION]})
    return rated


def are_codes(answers: Any, classes: Sequence[str]) -> bool:
    """Whether a model's `classes_` stand for other classes, as after a LabelEncoder."""
    given = [canonical_label(str(each)) for each in answers]
    codes = (["false", "true"], [str(code) for code in range(len(classes))])
    return len(given) == len(classes) and given in codes and not set(given) <= set(classes)


def table_of(answers: Any, classes: Sequence[str], *, logits: bool) -> pd.DataFrame | None:
    """None if the answers are labels already. `logits` says that a single column holds log-odds."""
    count, labels = len(classes), np.array(typed_classes(classes))
    if answers.dtype.kind in "iub" and answers.size == len(answers):
        codes = answers.reshape(-1).astype(int)
        if all(map(is_number, classes)) and answers.dtype.kind != "b":
            return None
        if (answers.dtype.kind == "b" and count != 2) or not ((codes >= 0) & (codes < count)).all():
            return None
        return pd.DataFrame({PREDICTION: labels[codes]})
    if answers.dtype.kind != "f" or answers.shape[1:] not in ((), (1,), (count,)):
        return None
    rated = answers.reshape(len(answers), -1).astype(np.float64)
    if rated.shape[1] == 1:
        if count != 2 or (not logits and _are_labels(rated, classes)):
            return None
        rated = _of_two(rated[:, 0], logits=logits)
    # Softmax suits logits and log-probabilities alike.
    raw = (rated < 0).any(axis=1) | (abs(rated.sum(axis=1) - 1) > 1e-3)
    powers = np.exp(rated[raw] - rated[raw].max(axis=1, keepdims=True))
    rated[raw] = powers / powers.sum(axis=1, keepdims=True)
    if not np.isfinite(rated).all():
        raise InputError(
            "The model gives no probability for some rows, perhaps for those with a blank.",
            "Fill blanks inside the model.",
        )
    columns = {f"{PROBABILITY}{label}": rated[:, place] for place, label in enumerate(labels)}
    return pd.DataFrame({PREDICTION: labels[rated.argmax(axis=1)], **columns})


def _are_labels(rated: Any, classes: Sequence[str]) -> bool:
    numbers = [float(each) for each in classes if is_number(each)]
    return sorted(numbers) != [0, 1] and bool(np.isin(rated, numbers).all())


def _of_two(rated: Any, *, logits: bool) -> Any:
    if logits:
        rated = (1 + np.tanh(rated / 2)) / 2
    elif len(outside := rated[(rated < 0) | (rated > 1)]):
        raise InputError(
            f"The model answers {outside[0]:.4g}, which is neither a class nor a probability.",
            "Give it an objective for classification, or set data.task to regression.",
        )
    return np.column_stack([1 - rated, rated])


def likeliest_order(table: pd.DataFrame, truth: Sequence[str], classes: Sequence[str]) -> list[str]:
    """The class of each code. It is that of `classes`, unless the holdout clearly shows another."""
    actual = pd.Index(classes).get_indexer(pd.Index([canonical_label(each) for each in truth]))
    rated = table.drop(columns=PREDICTION).to_numpy(dtype=float)
    if not rated.shape[1]:
        rated = np.eye(len(classes))[pd.Index(typed_classes(classes)).get_indexer(table[PREDICTION])]
    by_class = [rated[actual == place] for place in range(len(classes))]
    if min(map(len, by_class)) < 2:
        return list(classes)
    order = np.array([each.mean(axis=0) for each in by_class]).argmax(axis=0)
    if len(set(order)) < len(classes):
        return list(classes)
    gains = [each[:, list(order).index(place)] - each[:, place] for place, each in enumerate(by_class)]
    error = np.sqrt(sum(each.var() / len(each) for each in gains))
    return (
        [classes[place] for place in order] if sum(map(np.mean, gains)) > _CLEARLY * error else list(classes)
    )
