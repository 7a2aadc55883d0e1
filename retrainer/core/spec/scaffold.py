"""Writes a first spec for a data file."""

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path

from retrainer.core.errors import UsageError
from retrainer.core.spec.schema import NAME_PATTERN, NAME_RULE
from retrainer.core.spec.sections.data import DataReading
from retrainer.programs.common.errors import InputError, listed
from retrainer.programs.dataset.column_roles import DEFAULT_FRACTION, Options, assign_roles, find_column
from retrainer.programs.dataset.read_options import Purpose
from retrainer.programs.images.snapshot import readable, snapshot_options
from retrainer.programs.metrics.table import default_metric
from retrainer.programs.portable.forecast.columns import SeriesColumns
from retrainer.programs.prepare.key_detection import hints_of
from retrainer.programs.prepare.series_detection import detect_series
from retrainer.programs.prepare.split_choice import Survey, choose_split
from retrainer.programs.prepare.target_analysis import TargetAnalysis
from retrainer.programs.prepare.time_detection import time_columns
from retrainer.programs.reader.table import open_table
from retrainer.programs.training.catalog.pretrained import DEFAULT_IMAGE_MODEL

_TEMPLATE = """\
# Paths are relative to this file. `retrainer plan` shows what a run would do.
name: {name}

data:
  path: {path}
  target: {target}
  task: {task}
  # Columns that the model must not see, such as those known only after the outcome.
  drop: []
  # Values that mean "unknown", besides blanks and NA.
  na_values: {na_values}
{reading}
{forecasting}split:
  # Which rows are held out, to judge each new model against the champion.
{split}

{train}
promote:
  # On the same data a new model must be clearly better. On newer data, less is asked of it.
  when: auto
  {metric}
"""
_FOR_A_TABLE = """\
train:
  trainer: sklearn  # or pytorch, xgboost, tensorflow
  # With no inputs it fits a blend that suits the table. Or name a model, with any of its parameters:
  # inputs: {model: gradient_boosting, max_depth: 4}

# To search for better inputs, write `sweep: auto`, or remove the marks below.
# sweep:
#   search_space:
#     learning_rate: {type: uniform, min_value: 0.02, max_value: 0.2}
#     max_depth: {type: choice, values: [2, 3, 5, 8]}
#   limits: {max_total_trials: 20}
"""
_FOR_PICTURES = f"""\
train:
  trainer: pytorch
  inputs:
    # A model on the Hugging Face hub, or its folder.
    model_name: {DEFAULT_IMAGE_MODEL}
    # A GPU fine-tunes it, and a CPU fits only a last layer. To fine-tune on either, remove the mark.
    # epochs: 10
"""
_FOR_SERIES = """\
train:
  trainer: sklearn  # Statistical models and boosted trees. pytorch adds Chronos-2.
"""
_FORECASTING = """\
forecasting:
  time_column_name: {time}
  forecast_horizon: {horizon}  # {span}
  time_series_id_column_names: {ids}
  known_at_forecast_time: []  # Such as holidays or planned prices. No other column is used.
"""

_OWN_SPLIT = "  path: null  # The data has its own test part. Name another here to use that."


@dataclass(frozen=True)
class Draft:
    text: str
    task: str
    rows: int
    notes: list[str]
    split: str


def draft_spec(
    data: Path, target: str, name: str | None, folder: Path, given: DataReading, horizon: int | None = None
) -> Draft:
    """With a `horizon`, that of a forecast. Without one, a forecast is offered if the data is a panel."""
    if name is not None and not NAME_PATTERN.fullmatch(name):
        raise UsageError(f"{name!r} cannot be a model's name.", NAME_RULE.capitalize())
    with (
        readable(data, given.reading, target) as found_in,
        open_table(
            found_in.source, reading := found_in.reading, Purpose(exact=[target], extra=found_in.holdout)
        ) as table,
    ):
        target = find_column(target, table.columns, "--target")
        for column in given.types:
            find_column(column, table.columns, "data.types")
        try:
            examination = TargetAnalysis(table, target)
        except InputError as doubt:
            raise UsageError(
                doubt.cause, f"{doubt.remedy} init takes such a key as --set KEY=VALUE."
            ) from None
        for _ in examination.labelled():
            pass
        found, labels = examination.conclusions(reading), examination.labels
        options = Options(
            target, None, given.columns, (), given.na_values, DEFAULT_FRACTION, True, (), given.settings
        )
        images = found["schema"]["images"]
        options = (
            snapshot_options(options, images, "given" if found_in.holdout else None) if images else options
        )
        roles = assign_roles(list(table.columns), options, lambda: hints_of(found_in.source, reading))
        try:
            survey = choose_split(table, roles, options)
        except InputError as question:
            # The spec is where it is answered, so that is written all the same.
            survey = Survey(note=f"{question.cause} {question.remedy} Until then a run stops.")
        times = [survey.choice.time] if survey.choice.time else time_columns(table, roles)
        series = detect_series(table, target, times, horizon) if horizon or len(labels.counts) > 2 else None
    if horizon and series is None:
        raise UsageError(
            f"The data is not one row for each series and time, with numbers in {target!r}.",
            "Write the spec without --horizon, and add its forecasting keys yourself.",
        )
    time, key = survey.choice.time, survey.choice.entity or roles.key
    task = "regression" if horizon else labels.inferred_task()
    forecasting, offer = (
        _forecasting(series.columns, len(series.panel), asked=bool(horizon)) if series else ("", "")
    )
    time = series.columns.time if series and horizon else time
    if problem := labels.unfit_for(task):
        raise problem
    stem = re.split(r"[.*?\[]", data.name)[0] or data.absolute().parent.name
    metric = default_metric("forecasting" if horizon else task, len(labels.counts))
    text = _TEMPLATE.format(
        name=_quoted(name or re.sub("[^a-z0-9]+", "-", stem.lower()).strip("-")[:60] or "model"),
        path=_quoted(min(os.path.relpath(data.resolve(), folder.resolve()), os.path.abspath(data), key=len)),
        target=_quoted(target),
        task=task,
        na_values=_flow(given.na_values),
        reading="".join(
            f"  {key}: {_flow(value)}\n"
            for key, value in given.model_dump(exclude={"na_values"}, exclude_defaults=True).items()
        ),
        split=_split_lines(time, key, settled=not survey.note) if not found_in.holdout else _OWN_SPLIT,
        forecasting=forecasting,
        train=_FOR_SERIES if horizon else _FOR_PICTURES if images else _FOR_A_TABLE,
        metric=f"# metric: {metric}  # For a forecast, mase." if offer else f"metric: {metric}",
    )
    if horizon:
        return Draft(text, "forecasting", labels.rows, list(table.notes), f"by time ({time!r})")
    moot = {"rare_classes": task == "regression", "time_order": bool(time or survey.note)}
    warnings = [each for check, each in found["findings"].items() if not moot.get(check)]
    if images and task == "classification":
        warnings.append(f"The classes are {listed(sorted(labels.counts), 12)}.")
    split = f"by time ({time!r})" if time else f"by {key!r}" if key else "at random"
    split = "by its own folders or files" if found_in.holdout else split
    return Draft(
        text,
        task,
        labels.rows,
        [
            *found_in.notes,
            *found["notes"],
            *found["unused_notes"],
            *warnings,
            *filter(None, [survey.note, offer]),
        ],
        split,
    )


def _forecasting(columns: SeriesColumns, count: int, *, asked: bool) -> tuple[str, str]:
    """The spec's lines, and if they are only offered, a note that says so."""
    span, ids = columns.frequency.span(columns.horizon), _flow(tuple(columns.ids))
    lines = _FORECASTING.format(time=_quoted(columns.time), horizon=columns.horizon, span=span, ids=ids)
    if asked:
        return f"{lines}\n", ""
    what = f"each of {count:,} series ({listed(columns.ids)}) and " if columns.ids else ""
    offer = (
        f"The data has one row for {what}each time, {columns.frequency.span(1)} apart. To forecast the next "
        f"{span}, remove the marks before `forecasting` in the spec, or run this again with "
        f"--horizon {columns.horizon} --force."
    )
    return "".join(f"# {line}\n" for line in lines.splitlines()) + "\n", offer


def _split_lines(time: str | None, key: str | None, *, settled: bool) -> str:
    if time:
        return f"  time: {_quoted(time)}  # The newest ones."
    if key and settled:
        return f"  key: {_quoted(key)}  # Rows with the same key are never on both sides."
    return (
        f"  fraction: {DEFAULT_FRACTION}\n"
        "  # key: customer_id  # Keeps each customer on one side.\n"
        "  # time: date  # Holds out the newest rows."
    )


def _flow(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_quoted(key)}: {_flow(each)}" for key, each in value.items()) + "}"
    if isinstance(value, tuple):
        return f"[{', '.join(map(_flow, value))}]"
    return _quoted(value) if isinstance(value, str) else str(value)


def _quoted(text: str) -> str:
    """YAML that reads back as this text."""
    if re.fullmatch(r"[A-Za-z/][\w./-]*", text) and text.lower() not in ("true", "false", "null"):
        return text
    escaped = json.dumps(text, ensure_ascii=False)
    return "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in escaped)
