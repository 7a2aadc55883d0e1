"""Immutable data versions, named by their bytes, and the datasets prepared from them."""

import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

from retrainer.backends.local.layout import Layout
from retrainer.core.errors import TransientError, UsageError
from retrainer.core.files import file_digest, publish
from retrainer.core.fingerprint import digest
from retrainer.core.records import Asset, Dataset, Preparation, Task
from retrainer.training.predictions import read_as_text
from retrainer.training.preparing import prepare

_SUMMARY_FILE = "summary.json"


def ensure_data(layout: Layout, path: Path, preparation: Preparation, task: Task | None) -> Dataset:
    version = _version_of(path)
    if (layout.data / version).exists() and (known := _stored(layout, version, preparation, task)):
        return known
    with layout.staged() as snapshot, layout.staged() as parts:
        copy = snapshot / path.name
        shutil.copyfile(path, copy)
        if _version_of(copy) != version:
            raise TransientError(f"{path} changed while it was being read.", "Run again once it is written.")
        dataset = _prepared(copy, parts, version, preparation, task)
        for file in (copy, *parts.iterdir()):
            file.chmod(0o444)
        publish(snapshot, layout.data / version)
        publish(parts, layout.datasets / dataset.id)
    return dataset


def preview_data(layout: Layout, path: Path, preparation: Preparation, task: Task | None) -> Dataset:
    version = _version_of(path)
    with tempfile.TemporaryDirectory() as scratch:
        known = _stored(layout, version, preparation, task)
        return known or _prepared(path, Path(scratch), version, preparation, task)


def holdout_labels(layout: Layout, data: Dataset) -> list[str]:
    return list(read_as_text(layout.asset(Asset(kind="holdout", id=data.id)))[data.preparation.target])


def _version_of(path: Path) -> str:
    return file_digest(path)[:16]


def _dataset_id(version: str, preparation: Preparation) -> str:
    return digest([version, preparation.model_dump(exclude_defaults=True)])


def _stored(layout: Layout, version: str, preparation: Preparation, task: Task | None) -> Dataset | None:
    summary = layout.datasets / _dataset_id(version, preparation) / _SUMMARY_FILE
    if not summary.exists():
        return None
    return _dataset(json.loads(summary.read_bytes()), version, preparation, task, reused=True)


def _prepared(
    source: Path, parts: Path, version: str, preparation: Preparation, task: Task | None
) -> Dataset:
    summary = prepare(
        source,
        parts,
        target=preparation.target,
        columns=preparation.columns,
        drop=preparation.drop,
        na_values=preparation.na_values,
        split_columns=preparation.rule.columns,
        fraction=preparation.rule.fraction,
    )
    (parts / _SUMMARY_FILE).write_text(json.dumps(summary), encoding="utf-8")
    return _dataset(summary, version, preparation, task, reused=False)


def _dataset(
    summary: dict[str, Any], version: str, preparation: Preparation, task: Task | None, *, reused: bool
) -> Dataset:
    chosen = task or summary["inferred_task"]
    if problem := summary["problems"].get(chosen):
        raise UsageError(*problem)
    identity = {"id": _dataset_id(version, preparation), "version": version, "preparation": preparation}
    labels = summary["labels"] if chosen == "classification" else {}
    return Dataset.model_validate(summary | identity | {"task": chosen, "labels": labels, "reused": reused})
