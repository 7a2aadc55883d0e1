"""What scores rows beside a model: our code, the data's schema, and which columns to log under what key."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from retrainer.core.code.snapshot import bundled_code, copy_code
from retrainer.core.records import Dataset, ModelVersion
from retrainer.core.spec import Spec
from retrainer.programs.common.files import LOGGING_FILE, SCHEMA_FILE
from retrainer.programs.portable.cells.canonical import name_key


def key_of(spec: Spec, data: Dataset) -> tuple[str, ...]:
    """The spec's, or else the detected ID or the split's key, or else its time. Empty without `monitor`."""
    if spec.monitor is None:
        return ()
    rule = data.preparation.rule
    default = tuple(filter(None, [rule.row_id or (rule.columns[0] if rule.by_key else rule.time)]))
    if forecast := data.preparation.forecast:
        return (*forecast.ids, forecast.time)
    return tuple(as_in(data, name) for name in spec.monitor.key) or default


def as_in(data: Dataset, name: str) -> str:
    """The name as the training data spells it, if that has such a column."""
    alike = (each for each in data.columns if name_key(each) == name_key(name))
    return name if name in data.columns else next(alike, name)


def logging_settings(spec: Spec) -> dict[str, object]:
    """What of `monitor` shapes a deployment. Empty without it, so that other deployments keep their names."""
    monitor = spec.monitor
    return {"logging": [monitor.key, monitor.time, monitor.retain]} if monitor else {}


def write_scoring_code(
    code: Path,
    model: ModelVersion,
    schema: str,
    spec: Spec | None,
    log_folder: Path | None = None,
    also: Sequence[str] = (),
) -> None:
    """Fills the folder `code`. It logs only for a spec that asks for that, and then `also` these columns."""
    assert model.lineage is not None
    copy_code(bundled_code(), code)
    (code / SCHEMA_FILE).write_text(model.lineage.scoring_schema(schema), encoding="utf-8")
    if spec is None or spec.monitor is None:
        return
    from retrainer.programs.scoring.prediction_log import Logging

    data, clock = model.lineage.data, spec.monitor.time
    key = key_of(spec, data)
    used = [name for name in data.features if name not in data.unused]
    columns = list(
        dict.fromkeys(
            [*key, *([as_in(data, clock)] if clock else []), *used, *model.lineage.rivals_columns, *also]
        )
    )
    logging = Logging(model.version, columns, key, str(log_folder or ""), spec.monitor.retain_seconds)
    (code / LOGGING_FILE).write_text(json.dumps(asdict(logging)), encoding="utf-8")
