"""Keeps each run's result, as a page for people and as JSON."""

import uuid
from datetime import UTC, datetime
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from retrainer.core.files import write_atomically
from retrainer.core.records import Judgement
from retrainer.core.result import RunResult, result_of

_REPORTS = "reports"
_RESULT_FILE = "result.json"


def write_report(home: Path, name: str, judgement: Judgement) -> RunResult:
    now = datetime.now(UTC)
    folder = home / _REPORTS / name / f"{now:%Y%m%dT%H%M%S.%fZ}-{uuid.uuid4().hex[:6]}"
    result = result_of(judgement, folder / "report.html", now)
    source = files("retrainer.core").joinpath("report.html").read_text(encoding="utf-8")
    template = Environment(autoescape=True, undefined=StrictUndefined).from_string(source)
    folder.mkdir(parents=True)
    write_atomically(result.report, template.render(name=name, now=now, result=result, judgement=judgement))
    write_atomically(folder / _RESULT_FILE, result.model_dump_json(indent=2))
    return result


def latest_result(home: Path, name: str) -> RunResult | None:
    results = sorted((home / _REPORTS / name).glob(f"*/{_RESULT_FILE}"))
    return RunResult.model_validate_json(results[-1].read_bytes()) if results else None
