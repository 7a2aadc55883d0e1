"""Settles which class is the positive one, and what its errors cost."""

from collections.abc import Mapping

from retrainer.core.errors import UsageError
from retrainer.core.records import Dataset, ModelVersion
from retrainer.core.spec import Spec
from retrainer.programs.common.errors import listed, suggest
from retrainer.programs.portable.cells.canonical import canonical_label, folded, is_number, sorted_classes
from retrainer.programs.portable.cells.markers import BOOLEANS

# The second of each says that something is so.
_PAIRS = [("no", "yes"), ("n", "y"), ("false", "true"), ("f", "t"), ("negative", "positive"), ("neg", "pos")]


def with_stakes(spec: Spec, data: Dataset, champion: ModelVersion | None = None) -> Dataset:
    """The dataset with its `positive` class and its `costs`. Raises UsageError where it can have neither."""
    promote, labels = spec.promote, data.labels
    given = {
        "data.positive": spec.data.positive,
        "promote.costs": promote.costs,
        "promote.threshold": promote.threshold,
    }
    if data.task != "classification":
        if key := next((key for key, value in given.items() if value is not None), None):
            raise UsageError(
                f"{key} speaks of a class, but the task is {data.task}.", "Remove it, or set data.task."
            )
        return data
    positive = None
    if spec.data.positive is not None:
        # An export of data in Azure knows no label.
        positive = _named(spec.data.positive, labels) if labels else canonical_label(spec.data.positive)
    elif len(labels) == 2:
        earlier = champion.lineage.data if champion and champion.lineage else None
        # Otherwise, of two classes that are about as common, each would be the positive one in its turn.
        same = (
            earlier
            and earlier.positive
            and not earlier.positive_named
            and earlier.labels.keys() == labels.keys()
        )
        positive = earlier.positive if earlier and same else _usual(labels)
    if (promote.costs or promote.threshold) and positive is None:
        raise UsageError("Costs and thresholds need a positive class.", "Name it in data.positive.")
    costs = promote.costs and (promote.costs.false_negative, promote.costs.false_positive)
    named = spec.data.positive is not None
    return data.model_copy(update={"positive": positive, "positive_named": named, "costs": costs})


def _named(wanted: str, labels: Mapping[str, int]) -> str:
    if (exact := canonical_label(wanted)) in labels:
        return exact
    # YAML makes true of yes, and the reader makes it of a column of yes and no.
    for plain in (folded, lambda label: BOOLEANS.get(label.lower(), label)):
        if len(found := [label for label in labels if plain(label) == plain(exact)]) == 1:
            return found[0]
    raise UsageError(
        f"data.positive is {wanted!r}, but the target holds only {listed(labels)}.",
        f"Nothing was trained. {suggest(wanted, labels, 'classes')}",
    )


def _usual(labels: Mapping[str, int]) -> str:
    first, last = sorted_classes(labels)
    if is_number(first) and is_number(last):
        return last
    by_word = {folded(label): label for label in labels}
    if pair := next((each for each in _PAIRS if set(each) == by_word.keys()), None):
        return by_word[pair[1]]
    return first if labels[first] < labels[last] else last
