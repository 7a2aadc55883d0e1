"""What a model's served rows are compared with, from its lineage and the gate's scoring job."""

import json
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

from retrainer.core.monitoring.scoring_code import key_of
from retrainer.core.records import ColumnProfile, Lineage, ModelVersion
from retrainer.core.spec import Spec
from retrainer.core.workspace.protocols import Jobs
from retrainer.programs.checks.odd_cells import distribution_in
from retrainer.programs.common.clean_csv import read_as_text
from retrainer.programs.common.date_parts import calendar_limit
from retrainer.programs.monitoring.baseline import Baseline
from retrainer.programs.portable.cells.canonical import sorted_classes
from retrainer.programs.scoring.permutation_importance import IMPORTANCE_FILE
from retrainer.programs.scoring.predictions import PREDICTION, PREDICTIONS_FILE


def baseline_of(jobs: Jobs, spec: Spec, model: ModelVersion) -> Baseline:
    assert model.lineage is not None
    data, key = model.lineage.data, key_of(spec, model.lineage.data)
    rule, importance = data.preparation.rule, importance_of(jobs, model.lineage)
    # Served rows differ from the training data in these by their nature.
    moving = {*data.unused, *(rule.columns if rule.by_key else ()), *(set(key) - {rule.time})}
    columns = {
        name: column.model_dump(mode="json", include={"type", "respelled", "quantiles", "shares"})
        | {"blank": column.missing / data.rows, "importance": importance.get(name)}
        | {"calendar": sys.float_info.max if name == rule.time else calendar_limit(name, *column.bounds)}
        for name, column in (data.profile.columns if data.profile else {}).items()
        if name in data.features and name not in moving and not data.series
    }
    classes = sorted_classes(data.labels) if data.task == "classification" else []
    function = asdict(model.lineage.function) if model.lineage.function else None
    stakes = data.positive, data.costs, function
    return Baseline(
        model.version, columns, classes, model.lineage.metric, key, *stakes, data.series is not None
    )


def usual_predictions(jobs: Jobs, model: Lineage) -> ColumnProfile | None:
    """The distribution of its predictions of the holdout."""
    if model.release:
        return model.release.predictions
    with _scoring_outputs(jobs, model) as folder:
        if not (file := folder / PREDICTIONS_FILE).exists():
            return None
        cells = read_as_text(file, [PREDICTION])[PREDICTION]
    return ColumnProfile(**distribution_in(cells, numeric=model.data.task == "regression"))


def importance_of(jobs: Jobs, model: Lineage) -> dict[str, float]:
    """The share by which shuffling each column raised the loss."""
    if model.release:
        return model.release.importance
    with _scoring_outputs(jobs, model) as folder:
        if not (file := folder / IMPORTANCE_FILE).exists():
            return {}
        found = json.loads(file.read_bytes())
    # A job that stored no loss gives each column's share of all the rises.
    loss = found.get("loss", sum(max(rise, 0) for rise in found["rises"].values()))
    return {name: rise / max(loss, 1e-12) for name, rise in found["rises"].items()}


@contextmanager
def _scoring_outputs(jobs: Jobs, model: Lineage) -> Iterator[Path]:
    """Empty for a model that was promoted by hand, and never met the gate."""
    found = filter(None, map(jobs.get, model.jobs[1:]))
    job = next((e for e in found if (e.step, e.status, e.expired) == ("score", "completed", False)), None)
    with tempfile.TemporaryDirectory() as scratch:
        if job:
            jobs.download(job.name, "predictions", Path(scratch))
        yield Path(scratch)
