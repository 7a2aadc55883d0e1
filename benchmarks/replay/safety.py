"""Spoils one period of a history, and scores the model in service on clean rows afterwards."""

import json
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score, root_mean_squared_error

from benchmarks.replay.ablation import decisive_rules
from benchmarks.replay.histories import HISTORIES, TIME, UNSEEN, write_project
from benchmarks.replay.spoiling import EXTENTS, SPOILERS, spoil
from retrainer.backends.local.workspace import LocalWorkspace
from retrainer.core.backtest import policies
from retrainer.core.errors import UsageError
from retrainer.core.lifecycle import steps as lifecycle
from retrainer.core.lifecycle.promotion import apply_verdict
from retrainer.core.records import Asset, Dataset, Judgement, Run
from retrainer.core.spec import load_spec
from retrainer.programs.scoring.predictions import PREDICTION
from retrainer.programs.scoring.scorer import Scorer

PERIOD = pd.Timedelta(seconds=2 * 2_629_800)
HARM = 1.05
TARGET = 0.96


@dataclass(frozen=True)
class Case:
    history: str
    how: str
    extent: str
    # Of the last nine. Two clean ones must follow it.
    period: int


@dataclass(frozen=True)
class Result:
    """`ours` and `cron` are the loss on the next clean period, over that of the model from before."""

    case: Case
    followed: bool
    outcome: str
    ours: float
    cron: float
    # The rules without which the retrain would have shipped a model, each with that model's loss.
    without: dict[str, float]


def cases(histories: Iterable[str] = HISTORIES) -> list[Case]:
    """Each spoiling of each history. They take turns at the periods."""
    kinds = enumerate(product(histories, SPOILERS, EXTENTS))
    return [Case(name, how, extent, n % 7) for n, (name, how, extent) in kinds]


def run_case(case: Case) -> list[Result]:
    """After the spoiled batch, and again after a good batch has followed it."""
    history = (HISTORIES | UNSEEN)[case.history]
    rows = history.load()
    number = 9 - np.floor((rows[TIME].max() - rows[TIME]) / PERIOD).astype(int) - 1 - case.period
    before, good, after = rows[number < 0], rows[number == 1], rows[number == 2]
    batch = rows[number == 0]
    bad = pd.concat([before, spoil(batch, history, case.how, case.extent) if case.how else batch])
    with tempfile.TemporaryDirectory() as scratch:
        project = _Project(Path(scratch), case)
        project.retrain(before)
        first, results = project.champion(), []
        for data, clean in ((bad, good), (pd.concat([bad, good]), after)):
            outcome, was = project.retrain(data), project.loss(first, clean)
            without = {} if outcome == "promoted" else decisive_rules(partial(project.would_ship, clean, was))
            ours = project.loss(project.champion(), clean)
            # A refit is the cron job's model.
            cron = ours if outcome == "promoted" else project.loss(project.cron(good), clean)
            results.append(Result(case, clean is after, outcome, ours / was, cron / was, without))
    return results


Model = tuple[Path, str]


class _Project:
    """A model here is its folder and its schema."""

    def __init__(self, folder: Path, case: Case) -> None:
        self._folder, self._history = folder, (HISTORIES | UNSEEN)[case.history]
        self._workspace, self._rows = LocalWorkspace(folder / ".retrainer"), pd.DataFrame()

    def retrain(self, rows: pd.DataFrame) -> str:
        self._rows, self._spec = rows, load_spec(write_project(self._folder, self._history, rows))
        self._workspace.connect(self._spec)
        if (judgement := self._judged()) is None:
            return "stopped"
        return apply_verdict(self._workspace, self._spec, judgement, Run(str(len(rows)))).outcome

    def would_ship(self, clean: pd.DataFrame, was: float) -> float | None:
        """Judges the last retrain again, and registers nothing."""
        if (judgement := self._judged()) is None or judgement.verdict.outcome != "promoted":
            return None
        return self.loss(self._model(judgement.challenger.source, judgement.data), clean) / was

    def _judged(self) -> Judgement | None:
        run = Run(str(len(self._rows)))
        try:
            data = lifecycle.prepare_and_check(self._workspace, self._spec, run)
        except UsageError:
            return None
        return lifecycle.retrain(self._workspace, self._spec, data, run)

    def _model(self, source: str, data: Dataset) -> Model:
        return self._workspace.layout.asset(Asset(kind="model", id=source)), self._workspace.resources.schema(
            data
        )

    def champion(self) -> Model:
        version = self._workspace.models.versions(self._history.name)[-1]
        assert version.lineage is not None
        return self._workspace.models.fetch(version), self._workspace.resources.schema(version.lineage.data)

    def cron(self, sound: pd.DataFrame) -> Model:
        """The same trainer on every row of the last retrain. Sound rows with a later time are the holdout."""
        later = sound.assign(**{TIME: self._rows[TIME].max() + 2 * PERIOD})
        spec = load_spec(write_project(self._folder, self._history, pd.concat([self._rows, later])))
        spec, run = policies.cron_job(spec, TIME, "1d"), Run("cron")
        data = self._workspace.resources.ensure_data(spec, None, run)
        return self._model(lifecycle.train(self._workspace, spec, data, run).job.name, data)

    def loss(self, model: Model, clean: pd.DataFrame) -> float:
        """RMSE, or 1 less ROC AUC. A leaking column is blank when a model is asked."""
        scorer, truth = Scorer(model[0], json.loads(model[1])), clean[self._history.target]
        clean.assign(settled=np.nan).to_csv(file := self._folder / "clean.csv", index=False)
        answers = scorer.table(scorer.read(file))
        if truth.nunique() > 2:
            return float(root_mean_squared_error(truth, answers[PREDICTION]))
        return 1 - float(roc_auc_score(truth, answers["probability_1"]))


def unspoiled(results: Sequence[Result]) -> list[Case]:
    """For each case that got through, the same with nothing spoiled. A sound retrain may also do worse."""
    return list(dict.fromkeys(_control(each.case) for each in results if each.ours >= HARM))


def _control(case: Case) -> Case:
    return replace(case, how="", extent="")


def report(results: Sequence[Result], controls: Sequence[Result]) -> bool:
    """Prints the table and the cases that got through, and says whether the target is met."""
    sound = {(each.case, each.followed): each.ours for each in controls}
    print(f"Cases in which the model in service has under {HARM - 1:.0%} more loss than before")
    print("spoiling         cases  retrainer  cron job  stopped  kept")
    for how in (*SPOILERS, "all"):
        own = [each for each in results if how in (each.case.how, "all")]
        ours, cron = sum(each.ours < HARM for each in own), sum(each.cron < HARM for each in own)
        stopped, promoted = (sum(each.outcome == word for each in own) for word in ("stopped", "promoted"))
        print(f"{how:16} {len(own):5}  {ours:9}  {cron:8}  {stopped:7}  {len(own) - stopped - promoted:4}")
    print(f"retrainer {ours / len(own):.1%} (target {TARGET:.0%}), cron job {cron / len(own):.1%}")
    for each in (each for each in results if each.ours >= HARM):
        case, then = each.case, ", then a good batch" * each.followed
        print(
            f"Got through: {case.history}, period {case.period + 1}, {case.how}, "
            f"{case.extent}{then}: {each.ours:.2f} times the loss (cron job {each.cron:.2f}, "
            f"nothing spoiled {sound[_control(case), each.followed]:.2f})"
        )
    return ours >= TARGET * len(own)
