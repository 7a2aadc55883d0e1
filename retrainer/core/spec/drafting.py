"""Writes a first spec for a data file."""

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path

from retrainer.core.errors import UsageError
from retrainer.core.spec.schema import NAME_PATTERN, NAME_RULE
from retrainer.training.columns import doubts, is_identifier
from retrainer.training.metric_names import default_metric
from retrainer.training.reading import find_column, read_table
from retrainer.training.target import check_rows, infer_task, unfit_for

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
  na_values: []

split:
  # The share of rows held out to judge each new model against the champion.
  fraction: 0.2
  # Rows with the same key are never on both sides.
  {key}

train:
  trainer: sklearn
  inputs:
    # Or linear, random_forest, extra_trees. Add any of the model's scikit-learn parameters.
    model: gradient_boosting

# Remove the marks below to search for better inputs.
# sweep:
#   search_space:
#     learning_rate: {{type: uniform, min_value: 0.02, max_value: 0.2}}
#     max_depth: {{type: choice, values: [2, 3, 5, 8]}}
#   limits: {{max_total_trials: 20}}

promote:
  # A new model is registered only if it beats the champion on the holdout.
  when: better
  metric: {metric}
"""
_NAMED_LIKE_A_KEY = re.compile(r"(?i:(^|[\W_])(id|key|uuid))$|[a-z](ID|Id)$")


@dataclass(frozen=True)
class Draft:
    text: str
    task: str
    rows: int
    notes: list[str]


def draft_spec(data: Path, target: str, name: str | None, folder: Path) -> Draft:
    if name is not None and not NAME_PATTERN.fullmatch(name):
        raise UsageError(f"{name!r} cannot be a model's name.", NAME_RULE.capitalize())
    table = read_table(data)
    target = find_column(target, table.frame.columns, "--target")
    frame = table.frame[table.frame[target] != ""]
    check_rows(len(frame))
    task = infer_task(frame[target])
    if problem := unfit_for(task, frame[target]):
        raise problem
    features = [column for column in frame.columns if column != target]
    keys = [c for c in features if _NAMED_LIKE_A_KEY.search(c) and is_identifier(frame[c]) and all(frame[c])]
    text = _TEMPLATE.format(
        name=_quoted(name or re.sub("[^a-z0-9]+", "-", data.stem.lower()).strip("-")[:60] or "model"),
        path=_quoted(min(os.path.relpath(data.resolve(), folder.resolve()), os.path.abspath(data), key=len)),
        target=_quoted(target),
        task=task,
        key=f"key: {_quoted(keys[0])}" if keys else "# key: customer_id",
        metric=default_metric(task, frame[target].nunique()),
    )
    return Draft(text, task, len(frame), [*table.notes, *doubts(frame, frame.columns)])


def _quoted(text: str) -> str:
    """YAML that reads back as this text."""
    if re.fullmatch(r"[A-Za-z/][\w./-]*", text) and text.lower() not in ("true", "false", "null"):
        return text
    escaped = json.dumps(text, ensure_ascii=False)
    return "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in escaped)
