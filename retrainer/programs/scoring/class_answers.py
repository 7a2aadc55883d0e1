"""Understands a script's classifier, which may answer in labels, codes, probabilities or logits.

The gate settles on the holdout whether its answers are labels. No other rule here looks at more than one
row's answer, so a row gets the same result alone and in a batch.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..common.errors import InputError, listed
from ..portable.cells.canonical import canonical_label, typed_classes
from .predictions import PREDICTION, PROBABILITY

# In standard errors: how much better another order of the classes must fit the holdout.
_CLEARLY = 3


def named_columns(table: pd.DataFrame, classes: Sequence[str]) -> tuple[pd.DataFrame, list[Any]] | None:
    """For a model that names its classes among its columns: the answer, and those columns."""
    names = {canonical_label(str(each).replace(PROBABILITY, "", 1)): each for each in table.columns}
    if not (classes and names.keys() >= set(classes)) or isinstance(table.columns, pd.RangeIndex):
        return None
    used = [names[each] for each in classes]
    rated = table_of(table[used].to_numpy(dtype=float), classes, logits=False)
    assert rated is not None
    return rated.assign(**{PREDICTION: table[PREDICTION]}) if PREDICTION in table.columns else rated, used


def label_and_probabilities(table: pd.DataFrame) -> tuple[list[Any], list[Any]]:
    """The column of the decision, if there is one, and those that may be probabilities."""
    labels = [name for name in table.columns if str(name).lower() in (PREDICTION, "label")]
    labels = labels or [name for name in table.columns if table[name].dtype.kind != "f"]
    floats = table.drop(columns=labels).select_dtypes(np.floating)
    rest = floats.to_numpy(dtype=float)
    fits = ((rest >= 0) & (rest <= 1)).all() and (
        rest.shape[1] < 2 or np.allclose(rest.sum(axis=1), 1, atol=1e-3)
    )
    if len(labels) > 1 or not (labels or fits):
        raise InputError(
            f"The model answers with the columns {listed(map(str, table.columns))}, which is unclear.",
            f"Call its answer {PREDICTION}, and each class's probability {PROBABILITY}<class>.",
        )
    return labels, list(floats.columns) if fits else []


def are_labels(answers: Any, classes: Sequence[str]) -> bool:
    return {canonical_label(str(each)) for each in pd.unique(answers.reshape(-1))} <= set(classes)


def are_codes(answers: Any, classes: Sequence[str]) -> bool:
    """Whether a model's `classes_` stand for other classes, as after a LabelEncoder."""
    given = [canonical_label(str(each)) for each in answers]
    codes = (["false", "true"], [str(code) for code in range(len(classes))])
    return len(given) == len(classes) and given in codes and not set(given) <= set(classes)


def table_of(answers: Any, classes: Sequence[str], *, logits: bool) -> pd.DataFrame | None:
    """For codes, probabilities or logits, else None. `logits` says that a single column holds log-odds."""
    count, labels = len(classes), np.array(typed_classes(classes))
    if answers.dtype.kind not in "iubf" or answers.shape[1:] not in ((), (1,), (count,)):
        return None
    rated = answers.reshape(len(answers), -1).astype(np.float64)
    if rated.shape[1] == 1 and (answers.dtype.kind != "f" or count != 2):
        known = np.isin(rated, range(count)).all()
        return pd.DataFrame({PREDICTION: labels[rated[:, 0].astype(int)]}) if known else None
    if rated.shape[1] == 1:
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
