"""Sends a deployment held-out rows, and compares its answers with those that the gate judged."""

import csv
import io
import json
import math
import re
from base64 import b64encode
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import Any

import pandas as pd

from retrainer.core.base.retry import retry
from retrainer.core.data.images import images_of
from retrainer.core.errors import RetrainerError
from retrainer.core.gate.load_predictions import load_scoring_outputs
from retrainer.core.jobs.context import RunContext
from retrainer.core.jobs.kinds.score import EXACT_SETTING, scoring_request
from retrainer.core.jobs.running import run_job
from retrainer.core.records import Lineage, Run
from retrainer.core.spec import Spec
from retrainer.core.workspace.endpoints import OnlineEndpoints
from retrainer.core.workspace.protocols import Workspace
from retrainer.core.workspace.store import Store
from retrainer.programs.common.files import HOLDOUT_FILE, SAMPLE_FILE
from retrainer.programs.portable.cells.canonical import canonical_label, is_number
from retrainer.programs.portable.cells.schema import Schema
from retrainer.programs.scoring.predictions import PREDICTION

MOST_ROWS = 50
_MOST_BYTES = 200_000
_MOST_PICTURES, _MOST_PICTURE_BYTES = 4, 900_000
# A deployment that has just become ready may not be reachable yet.
RETRY_DELAYS = (2.0, 10.0)


@dataclass(frozen=True)
class Sample:
    columns: Sequence[str]
    rows: Sequence[Sequence[object]]
    expected: Sequence[Mapping[str, str]]
    labels: bool
    # The deployment keeps a prediction log, in which these rows have no place.
    unlogged: bool = False
    threshold: float | None = None

    def of_columns(self, names: Collection[str]) -> "Sample":
        places = [place for place, name in enumerate(self.columns) if name in names]
        rows = [[row[place] for place in places] for row in self.rows]
        return replace(self, columns=[self.columns[place] for place in places], rows=rows)

    def in_utc(self, names: Collection[str]) -> "Sample":
        """Says so of these columns' times. The holdout has them with no zone, which an endpoint refuses."""
        rows = [
            [
                re.sub(r"(?<=:\d\d)(\.\d+)?$", r"\g<0>Z", cell, count=1)
                if name in names and isinstance(cell, str)
                else cell
                for name, cell in zip(self.columns, row, strict=True)
            ]
            for row in self.rows
        ]
        return replace(self, rows=rows)

    def masking(self, names: Collection[str], dates: Collection[str] = ()) -> "Sample":
        """These columns' values keep their shape, such as that of an address, and which of them are equal."""
        columns = [
            _masked(cells, dated=name in dates) if name in names else cells
            for name, cells in zip(self.columns, zip(*self.rows, strict=True), strict=False)
        ]
        return replace(self, rows=[list(row) for row in zip(*columns, strict=True)] if columns else self.rows)


def _masked(cells: Sequence[object], *, dated: bool) -> Sequence[object]:
    """A constant says nothing of anyone, and a model may refuse any other value for it."""
    if len(numbers := {cell: n for n, cell in enumerate(dict.fromkeys(cells), 1)}) == 1:
        return cells
    if dated:
        # An endpoint refuses a date that is none.
        days = {cell: str(date(2000, 1, 1) + timedelta(days=n)) for cell, n in numbers.items()}
        return [cell and days[cell] + re.sub(r"\d", "0", str(cell)[10:]) for cell in cells]
    return [
        f"{numbers[cell]}" + re.sub(r"[^\W\d]+", "x", re.sub(r"\d", "0", cell))
        if isinstance(cell, str)
        else cell and numbers[cell]
        for cell in cells
    ]


def sample_for(workspace: Workspace, spec: Spec, model: Lineage, run: Run) -> Sample:
    schema = Schema.of(json.loads(workspace.resources.schema(model.data)))
    if model.release:
        sample = Sample(**json.loads(workspace.resources.part(model.data, SAMPLE_FILE)))
    elif model.data.series:
        job = _scoring_job(workspace, spec, model, run)
        sample = Sample(**load_scoring_outputs(workspace.jobs, job, model).sample or {}, labels=False)
    else:
        sample = _from_holdout(workspace, spec, model, run, schema)
    zoned = [name for name, each in schema.zones.items() if each]
    return replace(sample.in_utc(zoned), unlogged=spec.monitor is not None)


def _from_holdout(workspace: Workspace, spec: Spec, model: Lineage, run: Run, schema: Schema) -> Sample:
    head = workspace.resources.part(model.data, HOLDOUT_FILE, _MOST_BYTES)
    names, *rows = csv.reader(io.StringIO(head.decode(errors="ignore"), newline=""))
    # The last may have been cut.
    rows = rows[: -1 if len(head) == _MOST_BYTES else None][:MOST_ROWS]
    text = {*schema.text, *(name for name, kind in schema.types.items() if kind == "text")}
    sent = {place: name for place, name in enumerate(names) if name != model.data.preparation.target}
    job = _scoring_job(workspace, spec, model, run)
    predictions = load_scoring_outputs(workspace.jobs, job, model).predictions
    exact = EXACT_SETTING in workspace.jobs.request(job).settings
    if schema.images:
        rows = _with_pictures(workspace.store, spec, rows, [*map(names.index, schema.images)])
    return Sample(
        list(sent.values()),
        [
            [_value(row[place], text=name in text, exact=exact) for place, name in sent.items()]
            for row in rows
        ],
        [dict(zip(predictions.columns, each, strict=True)) for each in predictions[: len(rows)].to_numpy()],
        labels=model.data.task == "classification",
        threshold=model.threshold,
    )


def _with_pictures(store: Store, spec: Spec, rows: list[list[str]], places: Sequence[int]) -> list[list[str]]:
    """The first rows, with Base64 in these places: as many as one request should hold, and at least one."""
    found, size = list[list[str]](), 0
    for row in rows[:_MOST_PICTURES]:
        for place in places:
            row[place] = b64encode(store.get(images_of(spec.name) / row[place]) or b"").decode()
        if (size := size + sum(map(len, row))) > _MOST_PICTURE_BYTES and found:
            break
        found.append(row)
    return found


def verify_deployment(
    endpoints: OnlineEndpoints, name: str, deployment: str, sample: Sample, tolerance: float
) -> None:
    """Raises unless it answers as the gate's job did. No error that this raises is worth a retry."""
    params = {"probabilities": True} | ({"log": False} if sample.unlogged else {})
    body = {"input_data": {"columns": sample.columns, "data": sample.rows}, "params": params}
    try:
        answers = retry(lambda: endpoints.ask(name, deployment, body), RETRY_DELAYS)
    except RetrainerError as error:
        raise RetrainerError(f"It did not answer the sample rows. {error.cause}") from None
    if not isinstance(answers, list) or len(answers) != len(sample.rows):
        raise RetrainerError(f"It did not give one answer for each of {len(sample.rows)} sample rows.")
    if found := list(disagreements(sample, answers, tolerance)):
        raise RetrainerError(
            f"It differs from the gate on {len(found)} of {len(answers)} sample rows. {found[0]}."
        )


def disagreements(sample: Sample, answers: Sequence[Any], tolerance: float) -> Iterator[str]:
    """At most one for a row. Numbers may differ by `tolerance` times 1 or their size, whichever is more."""

    def close(one: object, other: object) -> bool:
        return math.isclose(_number(one), _number(other), rel_tol=tolerance, abs_tol=tolerance)

    for number, (expected, given) in enumerate(zip(sample.expected, answers, strict=True), 1):
        probabilities = sorted(_number(cell) for name, cell in expected.items() if name != PREDICTION)
        # Another processor may round a tie the other way.
        tied = len(probabilities) > 1 and probabilities[-1] - probabilities[-2] <= 2 * tolerance
        if sample.threshold is not None:
            tied = any(abs(each - sample.threshold) <= tolerance for each in probabilities)
        for name, cell in expected.items():
            found = given.get(name) if isinstance(given, dict) else None
            if name == PREDICTION and sample.labels:
                same = canonical_label(cell) == canonical_label(str(found)) or (tied and found is not None)
            else:
                same = close(cell, found) or (not cell and found is None)
            if not same:
                yield f"In row {number}, {name} is {str(found)[:40]} and was {cell[:40]}"
                break


def _scoring_job(workspace: Workspace, spec: Spec, model: Lineage, run: Run) -> str:
    job = workspace.jobs.get(model.jobs[-1])
    if job and job.step == "score" and job.status == "completed" and not job.expired:
        return job.name
    # It was promoted by hand, perhaps without ever meeting the gate.
    training = workspace.jobs.request(model.jobs[0])
    return run_job(RunContext(workspace, spec, run), scoring_request(spec, training, model)).job.name


def _value(cell: str, *, text: bool, exact: bool) -> object:
    """As the gate's job read it."""
    if text or not is_number(cell):
        return cell or None
    return int(cell) if cell.lstrip("+-").isdecimal() else float(cell if exact else pd.to_numeric(cell))


def _number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        return math.nan
