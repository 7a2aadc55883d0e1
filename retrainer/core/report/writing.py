"""Keeps each run's result."""

import base64
import shlex
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from functools import cache, partial
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from retrainer.core.base.atomic_files import write_atomically
from retrainer.core.base.damage import passing_over
from retrainer.core.records import ModelVersion, Promotion, formatting
from retrainer.core.records.results import RunResult
from retrainer.core.report.links import links_of, reports_folder
from retrainer.core.report.result import result_of
from retrainer.core.report.runs import RESULT_FILE, WITHOUT_THE_RUN, new_run_folder
from retrainer.core.report.tables import column_changes, costs, headline, without_remedy
from retrainer.core.spec import Spec
from retrainer.core.spec.backends import DEFAULT_BACKEND

PLOTS_FOLDER = "plots"


def write_report(
    home: Path,
    spec: Spec,
    promotion: Promotion,
    versions: Sequence[ModelVersion],
    seconds: Mapping[str, float],
    flow_run: str = "",
    model_files: Path | None = None,
) -> RunResult:
    """Writes the run's page and its result.

    `seconds` is how long each step took, `flow_run` is the run's page in Prefect, and `model_files` is where
    the champion's files are on this machine.
    """
    now = datetime.now(UTC)
    folder = new_run_folder(home, spec.name, now)
    result = result_of(spec, promotion, versions, model_files, folder / "report.html", now)
    result, judgement = result.model_copy(update={"flow_run": flow_run}), promotion.judgement
    plots = {}
    if judgement.scoring or (result.trials and result.outcome != "unchanged"):
        from retrainer.core.report.plots import plots_of

        plots = plots_of(judgement, result)
    (folder / PLOTS_FOLDER).mkdir(parents=True)
    for name, svg in plots.items():
        (folder / PLOTS_FOLDER / f"{name}.svg").write_bytes(svg)
    page = template("page.html").render(
        spec=spec,
        result=result,
        judgement=judgement,
        versions=versions,
        formatting=formatting,
        without_remedy=without_remedy,
        headline=headline(spec.name, result),
        # As images, in which nothing can run.
        plots={name: base64.b64encode(svg).decode() for name, svg in plots.items()},
        changes=column_changes(judgement),
        costs=costs(judgement, seconds),
        flow_run=flow_run,
        command=partial(command_for, spec),
        links=links_of(home, spec.name, result),
    )
    write_atomically(result.report, page)
    write_atomically(folder / RESULT_FILE, result.model_dump_json(indent=2))
    return result


def command_for(spec: Spec, words: str) -> str:
    """To be run in the spec's folder."""
    named = [] if spec.file.name == "retrainer.yaml" else ["--spec", spec.file.name]
    elsewhere = [] if spec.workspace == DEFAULT_BACKEND else ["--workspace", spec.workspace]
    return " ".join(["retrainer", words, *map(shlex.quote, [*named, *elsewhere])])


@cache
def template(name: str) -> Template:
    loader = PackageLoader("retrainer.core.report", ".")
    return Environment(loader=loader, autoescape=True, undefined=StrictUndefined).get_template(name)


def latest_result(home: Path, name: str) -> RunResult | None:
    for file in sorted(reports_folder(home, name).glob(f"*/{RESULT_FILE}"), reverse=True):
        with passing_over(file, WITHOUT_THE_RUN):
            return RunResult.model_validate_json(file.read_bytes())
    return None
