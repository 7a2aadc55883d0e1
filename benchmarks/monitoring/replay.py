"""Serves a public history week by week, with real models, and measures each week as `monitor` does."""

import json
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from benchmarks.replay.histories import HISTORIES, TIME, History, write_project
from benchmarks.replay.spoiling import SPOILERS
from retrainer.backends.local.workspace import LocalWorkspace
from retrainer.core.gate.degradation import Expectation
from retrainer.core.lifecycle import steps as lifecycle
from retrainer.core.lifecycle.promotion import apply_verdict
from retrainer.core.monitoring.assessment import expectation_of
from retrainer.core.monitoring.baseline import baseline_of
from retrainer.core.monitoring.measurement import period_from
from retrainer.core.monitoring.scoring_code import write_scoring_code
from retrainer.core.records import ModelVersion, Period, Run
from retrainer.core.spec import Spec, load_spec
from retrainer.programs.common.files import LOGGING_FILE
from retrainer.programs.dataset.read_options import Reading
from retrainer.programs.monitoring.labels import read_labels
from retrainer.programs.monitoring.periods import measure_period
from retrainer.programs.prepare.scoring_rows import clean_rows
from retrainer.programs.scoring.prediction_log import Logging, log_file
from retrainer.programs.scoring.scorer import Scorer

FIRST_WEEKS, RETRAIN_WEEKS = 13, 4
FEEDS = ("feature x 100", "codes changed", "column blank")


@dataclass
class Replay:
    """`fresh` has each week as it looks after each of its days. `stale` is the first model, kept on."""

    history: str
    setting: str
    holdouts: dict[int, Expectation] = field(default_factory=dict)
    fresh: list[list[Period]] = field(default_factory=list)
    stale: list[Period] = field(default_factory=list)
    # The kind of fault, the column that it is in, and the week.
    broken: list[tuple[str, str, Period]] = field(default_factory=list)


def replay(name: str, setting: str) -> Replay:
    history, found = HISTORIES[name], Replay(name, setting)
    rows = history.load()
    weeks = [week for _, week in rows.groupby(rows[TIME].dt.to_period("W"))]
    with tempfile.TemporaryDirectory() as scratch:
        folder, served = Path(scratch), []
        workspace = LocalWorkspace(folder / ".retrainer")
        for number, week in list(enumerate(weeks))[FIRST_WEEKS:]:
            if is_first_week := (number - FIRST_WEEKS) % RETRAIN_WEEKS == 0:
                spec = retrain(workspace, history, pd.concat(weeks[:number]), setting)
                champion = workspace.models.versions(name)[-1]
                served.append(_serving(workspace, spec, champion))
                assert champion.lineage is not None
                if expected := expectation_of(workspace.resources, champion.lineage):
                    found.holdouts[champion.version] = expected
            found.fresh.append(served[-1](week, True))
            found.stale += served[0](week, False)
            for feed in FEEDS if is_first_week else ():
                column = history.code if feed == "codes changed" else history.quantity
                found.broken.append((feed, column, served[-1](SPOILERS[feed](week, history), False)[0]))
    return found


def retrain(workspace: LocalWorkspace, history: History, rows: pd.DataFrame, setting: str) -> Spec:
    file = write_project(workspace.layout.home.parent, history, rows, setting)
    checks = "data.checks={new_labels: ignore, new_inputs: ignore, leaks: ignore}"
    spec, run = load_spec(file, [checks, "promote.when=always", f"monitor.key={TIME}"]), Run(str(len(rows)))
    workspace.connect(spec)
    data = lifecycle.prepare_and_check(workspace, spec, run)
    apply_verdict(workspace, spec, lifecycle.retrain(workspace, spec, data, run), run)
    return spec


def _serving(
    workspace: LocalWorkspace, spec: Spec, model: ModelVersion
) -> Callable[[pd.DataFrame, bool], list[Period]]:
    """Scores and logs a week in this process. With the flag, it is measured after each day."""
    lineage, target = model.lineage, str(spec.data.target)
    assert lineage is not None
    schema = json.loads(workspace.resources.schema(lineage.data))
    scorer, baseline = Scorer(workspace.models.fetch(model), schema), baseline_of(workspace.jobs, spec, model)

    def serve(week: pd.DataFrame, daily: bool) -> list[Period]:
        with tempfile.TemporaryDirectory() as scratch:
            sent, rows, answers = (Path(scratch, f"{name}.csv") for name in ("sent", "rows", "answers"))
            week.to_csv(sent, index=False)
            clean_rows(sent, rows, Reading(), target, schema)
            scorer.table(scorer.read(rows)).to_csv(answers, index=False)
            write_scoring_code(Path(scratch), model, json.dumps(schema), spec)
            logging = Logging.read(Path(scratch, LOGGING_FILE))
            assert logging is not None
            log = pd.read_csv(
                log_file(logging, rows, answers, Path(scratch)), dtype=str, keep_default_na=False
            )
            labels = read_labels([sent], Reading(), schema, target, [TIME], classes=bool(baseline.classes))
        start = {
            "start": f"{week[TIME].iloc[0].to_period('W').start_time:%Y-%m-%d}",
            "version": model.version,
        }
        ends = week.groupby(week[TIME].dt.date).size().cumsum().tolist()

        def look(end: int) -> Period:
            return period_from(
                start | measure_period(lambda: [log[:end]], baseline, labels), "week", lineage, None
            )

        return [look(end) for end in (ends if daily else ends[-1:])]

    return serve
