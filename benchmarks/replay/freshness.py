"""Replays a history as it is, with `retrainer backtest`."""

import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.replay.histories import TIME, History, write_project
from retrainer.core.backtest.results import Backtest, Policy
from retrainer.programs.metrics.table import GOALS


@dataclass(frozen=True)
class Replayed:
    history: str
    setting: str
    result: Backtest

    def loss(self, score: float) -> float:
        """The loss of a score, such as ROC AUC, is 1 less that score."""
        return score if GOALS[self.result.metric] == "minimize" else 1 - score

    def loss_over_always(self, policy: Policy) -> float:
        return self.loss(self.result.policies[policy] or 0) / self.loss(self.result.policies["always"] or 0)

    @property
    def real_over_reported(self) -> float:
        """The median, of the error on the next period over that of the run's `challenger`."""
        pairs = [(each.scores["spec"], each.challenger) for each in self.result.periods]
        return statistics.median(self.loss(real) / self.loss(said) for real, said in pairs if real and said)

    def count(self, *outcomes: str) -> int:
        return sum(each.outcome in outcomes for each in self.result.periods)


def replay(history: History, setting: str) -> Replayed:
    with tempfile.TemporaryDirectory() as scratch:
        spec = write_project(Path(scratch), history, history.load(), setting)
        words = ["backtest", "--time", TIME, "--every", history.every, "--spec", str(spec), "--json"]
        done = subprocess.run([sys.executable, "-m", "retrainer", *words], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return Replayed(history.name, setting, Backtest.model_validate(json.loads(done.stdout)))


def report(replays: Sequence[Replayed], target: float = 1.01) -> bool:
    """Prints the table, and says whether the targets are met."""
    print("Real error over the reported one, and loss on the next period over that of always shipping")
    print("history  metric    real   spec  never  promoted  stopped  degraded  fits")
    for each in replays:
        checks = [period.champion_on_new_rows for period in each.result.periods]
        print(
            f"{each.history:8} {each.result.metric:8} {each.real_over_reported:5.2f}  "
            f"{each.loss_over_always('spec'):5.3f}  {each.loss_over_always('never'):5.3f}  "
            f"{each.count('promoted'):8}  {each.count('stopped'):7}  "
            f"{sum(check.degraded for check in checks if check):8}  {each.result.fits['spec']:4}"
        )
    ratios, losses = (
        [each.real_over_reported for each in replays],
        [each.loss_over_always("spec") for each in replays],
    )
    print(
        f"Real over reported: {statistics.fmean(ratios):.2f} on average (target 1.12, and 0.8 to 1.3 on each)"
    )
    print(f"Loss: {statistics.fmean(losses):.3f} on average (target {target}, and 1.03 on each)")
    is_honest = statistics.fmean(ratios) < 1.12 and all(0.8 <= each <= 1.3 for each in ratios)
    met = is_honest and statistics.fmean(losses) <= target and max(losses) <= 1.03
    for each in replays:
        for period in (period for period in each.result.periods if period.outcome != "promoted"):
            print(f"{each.history}, {each.setting}, {period.start}: {period.outcome}. {period.reason}")
    return met
