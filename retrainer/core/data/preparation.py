"""Decides how a spec's data is read and split."""

import json
from collections.abc import Callable, Collection, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from retrainer.core.base.hashing import digest, file_digest
from retrainer.core.data.cache import cached_check
from retrainer.core.data.sql.snapshot import snapshot_version
from retrainer.core.errors import UsageError
from retrainer.core.records import Dataset, ModelVersion, Preparation, SplitRule, Task
from retrainer.core.spec import Spec
from retrainer.programs.dataset.column_roles import SCHEME, Hints, Options, Roles, SplitChoice, assign_roles
from retrainer.programs.portable.cells.canonical import folded
from retrainer.programs.reader.parts import (
    Source,
    is_pattern,
    is_single,
    length_of,
    parts_of,
    path_of,
)
from retrainer.programs.reader.table_formats import delta_version, partition_values

# Raise it when the same file and options must give different parts. Every model then retrains.
REVISION = 2


def options_for(
    spec: Spec, champion: ModelVersion | None, holdout: str | None = None, rival_cutoffs: Sequence[float] = ()
) -> Options:
    """`holdout` is the version of split.path."""
    assert spec.data.target is not None
    options = Options(
        target=spec.data.target,
        key=spec.split.key,
        columns=spec.data.columns,
        drop=spec.data.drop,
        na_values=tuple(sorted(set(spec.data.na_values))),
        fraction=spec.split.fraction,
        keep_key=spec.train.bundled,
        hashed_before=(),
        settings=spec.data.settings,
        detect_key=spec.split.detect_key,
        time=spec.split.time,
        window=spec.split.window,
        holdout=holdout,
        history=spec.data.history,
        weight=spec.data.weight,
        detect_time=spec.split.detects_time,
        rival_cutoffs=tuple(rival_cutoffs),
        forecast=spec.forecasting.settings if spec.forecasting else None,
    )
    # The split of a panel owes nothing to the champion's.
    if champion is None or champion.lineage is None or spec.forecasting or champion.lineage.data.series:
        return options
    data = champion.lineage.data
    rule = data.preparation.rule
    return replace(
        options,
        hashed_before=rule.identity if rule.by_key else rule.columns,
        key_before=rule.columns[0] if rule.by_key else None,
        row_id_before=rule.row_id,
        rows_before=data.rows,
        time_before=rule.time,
        latest_before=data.latest | ({rule.time: data.refit_until} if rule.time and data.refit_until else {}),
        cutoff_before=data.trained_until,
    )


def check_paths(spec: Spec) -> None:
    for key, path in {"data.path": spec.data.path, "split.path": spec.split.path}.items():
        if isinstance(path, Path) and not path.exists() and not is_pattern(path):
            raise UsageError(f"The data file {path} does not exist.", f"{key} is relative to the spec.")
    if holder := next((each for each in spec.data_paths if spec.file.is_relative_to(each)), None):
        raise UsageError(f"data.path is {holder}, which holds the spec.", "Name only the data's files.")


def source_of(spec: Spec, pinned: Source | None) -> Source:
    """What to read for a spec whose data is on this machine."""
    return pinned or spec.data.local


def roles_for(spec: Spec, options: Options, pinned: Source | None = None) -> Roles:
    """For a table on this machine, as far as its first rows tell."""
    check_paths(spec)
    source = source_of(spec, pinned)
    stats = {name: part.stat() for name, part in parts_of(source).items()}
    state = {name: [each.st_size, each.st_mtime_ns, each.st_ctime_ns] for name, each in stats.items()}
    asked = [str(spec.data.path), json.dumps(asdict(options.reading)), state]

    def names() -> list[str]:
        from retrainer.programs.reader.table import column_names

        return list(column_names(source, options.reading))

    def hints() -> dict[str, Any]:
        from retrainer.programs.prepare.key_detection import hints_of

        return asdict(hints_of(source, options.reading))

    return assign_roles(
        cached_check(spec, ["names", asked], names),
        options,
        lambda: Hints(**cached_check(spec, ["hints", asked], hints)),
    )


def preparation_of(roles: Roles, options: Options, choice: SplitChoice | None = None) -> Preparation:
    roles = roles.split_by(choice, keep_key=options.keep_key) if choice else roles
    return Preparation(
        revision=REVISION,
        target=roles.target,
        columns=tuple(options.columns),
        drop=roles.drop,
        hidden=roles.hidden,
        weight=roles.weight,
        forecast=roles.forecast,
        na_values=tuple(options.na_values),
        settings=dict(options.settings),
        rule=SplitRule(
            scheme=SCHEME,
            columns=roles.hashed,
            by_key=roles.key is not None,
            fraction=options.fraction,
            time=roles.time,
            window=roles.window,
            holdout=options.holdout,
            identity=roles.identity if roles.key else (),
            history=roles.history,
            cutoff=roles.cutoff,
            row_id=roles.row_id,
            horizon=roles.horizon,
        ),
    )


def champions_preparation(
    champion: ModelVersion | None, version: str, roles: Callable[[Sequence[str]], Roles], options: Options
) -> Preparation | None:
    """The champion's own data keeps its split, so that nothing is paid for again, unless the spec differs.

    `roles` is given the data's columns.
    """
    data = champion.lineage.data if champion and champion.lineage else None
    # With more than the champion and its model before the refit, a changed recipe has a choice of rivals.
    if data is None or data.version != version or len(options.rival_cutoffs) > 2:
        return None
    then = data.preparation
    if (then.reading, folded(then.target)) != (options.reading, folded(options.target)):
        return None
    now = roles(data.columns)
    time = now.time or (then.rule.time if options.detect_time else None)
    return (
        then
        if preparation_of(now, options, SplitChoice(time, then.rule.cutoff, horizon=then.rule.horizon))
        == then
        else None
    )


def roles_of(preparation: Preparation) -> Roles:
    rule = preparation.rule
    key, identity = (rule.columns[0], rule.identity) if rule.by_key else (None, rule.columns)
    return Roles(
        preparation.target,
        preparation.drop,
        rule.columns,
        key,
        identity,
        rule.time,
        rule.window,
        preparation.hidden,
        rule.history,
        preparation.weight,
        rule.cutoff,
        rule.row_id,
        rule.horizon,
        preparation.forecast,
    )


def unread_dataset(
    version: str, preparation: Preparation | None = None, task: Task | None = None, **where: object
) -> Dataset:
    """Data that a job gets as it is. With no preparation, it is opaque."""
    rule = SplitRule(scheme=SCHEME, columns=(), by_key=False, fraction=0)
    nothing = Preparation(revision=0, target="", columns=(), drop=(), na_values=(), rule=rule)
    counts = dict.fromkeys(("classes", "rows", "train_rows", "holdout_rows"), 0)
    known = {"id": "", "version": version, "preparation": preparation or nothing, "task": task}
    return Dataset.model_validate(known | counts | {"labels": {}, "columns": (), "features": ()} | where)


def version_of(source: Source, *, whole: bool = False) -> str:
    """A hash of the data's bytes. With `whole`, of every file in it that is not hidden.

    A query's snapshot has the hash of its rows, and a Delta table its own version.
    """
    if is_single(path := path_of(source)):
        return snapshot_version(path) or file_digest(path, length_of(source, path.name))[:16]
    parts = parts_of(source, whole=whole)
    stamps = {name: file_digest(part, length_of(source, name)) for name, part in parts.items()}
    return digest(stamps) if whole else version_of_table(stamps, stamps)


def version_of_table(names: Collection[str], stamps: object) -> str:
    """`names` are a table's parts, and `stamps` changes whenever one of them does."""
    if (commit := delta_version(next(iter(names)))) is not None:
        # The hash tells a table from one that was deleted and made again.
        return f"delta{commit}-{digest(stamps)[:10]}"
    # The folders' names are columns, so the same bytes without them are other data.
    return digest(["partitioned", stamps] if any(map(partition_values, names)) else stamps)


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
    labels: dict[str, Any] = {
        key: summary.get(key, {}) if chosen == "classification" else {} for key in ("labels", "train_labels")
    }
    return Dataset.model_validate(summary | identity | {"task": chosen} | labels | where)


def task_for(spec: Spec, champion: ModelVersion | None) -> Task | None:
    """The spec's task, else the champion's, so that new rows cannot flip it. None asks for inference."""
    if spec.data.task:
        return spec.data.task
    if spec.regression_metric or spec.forecasting:
        return "regression"
    earlier = champion.lineage.data if champion and champion.lineage else None
    if earlier and folded(earlier.preparation.target) == folded(spec.data.target or ""):
        return earlier.task
    return "classification" if spec.speaks_of_classes and spec.data.target else None
