"""Decides how a spec's data is read and split."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from retrainer.core.errors import UsageError
from retrainer.core.fingerprint import digest
from retrainer.core.records import Dataset, ModelVersion, Preparation, SplitRule, Task
from retrainer.core.spec import Spec
from retrainer.training.cells import folded
from retrainer.training.errors import listed
from retrainer.training.folders import column_names
from retrainer.training.roles import Options, assign_roles
from retrainer.training.splitting import SCHEME

# Raise it when the same file and options must give different parts. Every model then retrains.
REVISION = 1


def options_for(spec: Spec, champion: ModelVersion | None) -> Options:
    rule = champion.lineage.data.preparation.rule if champion and champion.lineage else None
    return Options(
        target=spec.data.target,
        key=spec.split.key,
        columns=spec.data.columns,
        drop=spec.data.drop,
        na_values=tuple(sorted(set(spec.data.na_values))),
        fraction=spec.split.fraction,
        keep_key=spec.train.bundled,
        hashed_before=rule.columns if rule and not rule.by_key and not spec.split.key else (),
    )


def preparation_for(spec: Spec, champion: ModelVersion | None) -> Preparation:
    """For data on this machine. Parses only its head, but decodes a whole file to settle the encoding."""
    path = Path(spec.data.path)
    if not path.exists() and any(mark in path.name for mark in "*?"):
        raise UsageError(f"data.path must be a file or a folder, not a pattern: {path}", "Name its folder.")
    if not path.exists():
        raise UsageError(f"The data file {path} does not exist.", "data.path is relative to the spec.")
    if spec.file.is_relative_to(path):
        raise UsageError(f"data.path is {path}, which holds the spec.", "Name a file, or a folder of parts.")
    return preparation_of(column_names(path, spec.data.columns), options_for(spec, champion))


def preparation_of(names: Sequence[str], options: Options) -> Preparation:
    roles = assign_roles(names, options)
    return Preparation(
        revision=REVISION,
        target=roles.target,
        columns=tuple(options.columns),
        drop=roles.drop,
        na_values=tuple(options.na_values),
        rule=SplitRule(
            scheme=SCHEME, columns=roles.hashed, by_key=bool(options.key), fraction=options.fraction
        ),
    )


def dataset_id(version: str, preparation: Preparation) -> str:
    return digest([version, preparation.model_dump(exclude_defaults=True)])


def dataset_from(
    summary: dict[str, Any], version: str, preparation: Preparation, task: Task | None, **where: object
) -> Dataset:
    """Raises UsageError if the summary says that the data cannot serve the task."""
    chosen = task or summary["inferred_task"]
    if problem := summary["problems"].get(chosen):
        raise UsageError(*problem)
    identity = {"id": dataset_id(version, preparation), "version": version, "preparation": preparation}
    labels = summary["labels"] if chosen == "classification" else {}
    return Dataset.model_validate(summary | identity | {"task": chosen, "labels": labels} | where)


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
