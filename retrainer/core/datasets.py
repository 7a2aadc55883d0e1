"""Decides how a spec's data is read and split."""

from retrainer.core.errors import UsageError
from retrainer.core.records import Dataset, ModelVersion, Preparation, SplitRule, Task
from retrainer.core.spec import Spec
from retrainer.training.cells import folded
from retrainer.training.errors import listed
from retrainer.training.reading import find_column, read_table
from retrainer.training.splitting import SCHEME

# Raise it when the same file and options must give different parts. Every model then retrains.
REVISION = 1


def preparation_for(spec: Spec, champion: ModelVersion | None) -> Preparation:
    """Parses only the head of the file, though all of it is decoded to settle its encoding."""
    data = spec.data
    if data.path.is_dir() or (not data.path.exists() and any(mark in data.path.name for mark in "*?")):
        raise UsageError(
            f"data.path must be one file, not a folder or a pattern: {data.path}", "Join the parts."
        )
    if not data.path.is_file():
        raise UsageError(f"The data file {data.path} does not exist.", "data.path is relative to the spec.")
    names = list(read_table(data.path, columns=data.columns, limit=1000).frame.columns)
    target = find_column(data.target, names, "data.target")
    key = find_column(spec.split.key, names, "split.key") if spec.split.key else None
    drop = {find_column(name, names, "data.drop") for name in data.drop}
    if target in drop or target == key:
        raise UsageError(f"The target {target!r} cannot be in data.drop or be split.key.", "Remove it there.")
    features = [name for name in names if name != target and name not in drop]
    if not set(features) - {key}:
        raise UsageError("The data has no column to learn from.", "Check its delimiter, and data.drop.")
    if spec.train.bundled and key:
        # The trainer needs the key to keep an entity on one side of its validation. It never learns from it.
        drop.discard(key)
    columns = [key] if key else _champions_columns(champion, set(names) - {target}) or features
    return Preparation(
        revision=REVISION,
        target=target,
        columns=data.columns,
        drop=tuple(sorted(drop)),
        na_values=tuple(sorted(set(data.na_values))),
        rule=SplitRule(
            scheme=SCHEME, columns=tuple(sorted(columns)), by_key=bool(key), fraction=spec.split.fraction
        ),
    )


def task_for(spec: Spec, champion: ModelVersion | None) -> Task | None:
    """The spec's task, else the champion's, so that new rows cannot flip it. None asks for inference."""
    if spec.data.task is None and champion and champion.lineage:
        earlier = champion.lineage.data
        if folded(earlier.preparation.target) == folded(spec.data.target):
            return earlier.task
    return spec.data.task


def incomparability(champion: ModelVersion, data: Dataset) -> str | None:
    """Why this holdout cannot judge the champion fairly, if it cannot."""
    if champion.lineage is None:
        return "retrainer did not register it, so the rows that it trained on are unknown"
    then = champion.lineage.data
    if (folded(then.preparation.target), then.task) != (folded(data.preparation.target), data.task):
        return f"it was trained for {then.task} of {then.preparation.target!r}"
    if _relabelled(then.labels, data.labels):
        return f"it was trained on the labels {listed(then.labels)}, and they are now {listed(data.labels)}"
    old, new = then.preparation.rule, data.preparation.rule
    # A smaller fraction holds out a subset of the same rows.
    same_hash = old.scheme == new.scheme and set(map(folded, old.columns)) == set(map(folded, new.columns))
    if not same_hash or new.fraction > old.fraction:
        return "the split has changed, so it may have trained on rows that are now held out"
    return None


def _relabelled(then: dict[str, int], now: dict[str, int]) -> bool:
    """Whether classes were renamed, so that right answers would count as wrong. A new class is fair."""
    new = now.keys() - then.keys()
    if set(map(folded, new)) & set(map(folded, then)):
        return True
    # Rare classes come and go in a moving window of data.
    return bool(then.keys() - now.keys()) and sum(now[label] for label in new) > 0.01 * sum(now.values())


def _champions_columns(champion: ModelVersion | None, names: set[str]) -> list[str]:
    """Hashing the champion's columns keeps every row on its side when a column is added or dropped."""
    if champion is None or champion.lineage is None or champion.lineage.data.preparation.rule.by_key:
        return []
    present = {folded(name): name for name in names}
    earlier = [folded(name) for name in champion.lineage.data.preparation.rule.columns]
    return [present[name] for name in earlier] if all(name in present for name in earlier) else []
