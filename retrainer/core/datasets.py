"""Decides how a spec's data is read and split."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path
from typing import Any

from retrainer.core.errors import UsageError
from retrainer.core.fingerprint import digest
from retrainer.core.records import Dataset, ModelVersion, Preparation, SplitRule, Task
from retrainer.core.spec import Spec
from retrainer.training.cells import folded
from retrainer.training.errors import listed
from retrainer.training.reader.parts import is_pattern, parts_of
from retrainer.training.reader.settings import Reading
from retrainer.training.roles import Options, assign_roles
from retrainer.training.splitting import SCHEME

# Raise it when the same file and options must give different parts. Every model then retrains.
REVISION = 2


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
        settings=spec.data.settings,
    )


def preparation_for(spec: Spec, champion: ModelVersion | None) -> Preparation:
    """For data on this machine."""
    path = Path(spec.data.path)
    if not path.exists() and not is_pattern(path):
        raise UsageError(f"The data file {path} does not exist.", "data.path is relative to the spec.")
    if any(spec.file.is_relative_to(each) for each in spec.data.local_paths):
        raise UsageError(f"data.path is {path}, which holds the spec.", "Name only the data's files.")
    options = options_for(spec, champion)
    stats = {name: part.stat() for name, part in parts_of(path).items()}
    state = digest({name: [each.st_size, each.st_mtime_ns, each.st_ctime_ns] for name, each in stats.items()})
    return preparation_of(_column_names(path, json.dumps(asdict(options.reading)), state), options)


@lru_cache(maxsize=4)
def _column_names(path: Path, reading: str, _state: str) -> list[str]:
    """A run asks several times, and a workbook or a JSON file is slow to answer."""
    from retrainer.training.reader.table import column_names

    return column_names(path, Reading(**json.loads(reading)))


def preparation_of(names: Sequence[str], options: Options) -> Preparation:
    roles = assign_roles(names, options)
    return Preparation(
        revision=REVISION,
        target=roles.target,
        columns=tuple(options.columns),
        drop=roles.drop,
        na_values=tuple(options.na_values),
        settings=dict(options.settings),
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
    if respelled := _respelled(then, data):
        return f"{listed(respelled, 3)} is read differently now, so rows may have moved into the holdout"
    return None


def _respelled(then: Dataset, now: Dataset) -> list[str]:
    """The split's columns whose same cells may give other values. Another dialect gives the same."""
    if then.profile is None or now.profile is None:
        return []
    old, new = then.preparation.settings, now.preparation.settings
    keys = {"number": "decimal", "date": "date_order"}
    turned = {kind for kind, key in keys.items() if key in old and new.get(key) not in (None, old[key])}
    before = {folded(name): column for name, column in then.profile.columns.items()}
    pairs = {name: (before[folded(name)], now.profile.columns[name]) for name in now.preparation.rule.columns}
    return [
        name
        for name, (was, column) in pairs.items()
        if (was.respelled or column.respelled)
        and (
            was.type in turned
            or (was.type != column.type and was.missing < then.rows and column.missing < now.rows)
        )
    ]


def _relabelled(then: dict[str, int], now: dict[str, int]) -> bool:
    """Whether classes were renamed, so that right answers would count as wrong. A new class is fair."""
    new = now.keys() - then.keys()
    if set(map(folded, new)) & set(map(folded, then)):
        return True
    # Rare classes come and go in a moving window of data.
    return bool(then.keys() - now.keys()) and sum(now[label] for label in new) > 0.01 * sum(now.values())
