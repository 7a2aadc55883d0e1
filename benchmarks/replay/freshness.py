"""Replays a history as it is, with `retrainer backtest`."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.replay.histories import TIME, History, write_project
from retrainer.core.backtest.results import Backtest, Policy
from retrainer.training.catalog.metrics import GOALS


@dataclass(frozen=True)
class Replayed:
    history: str
    setting: str
    result: Backtest

    def loss_over_always(self, policy: Policy) -> float:
        """The loss of a score, such as ROC AUC, is 1 less that score."""
        ours, theirs = (self.result.policies[each] or 0 for each in (policy, "always"))
        return ours / theirs if GOALS[self.result.metric] == "minimize" else (1 - ours) / (1 - theirs)

    def count(self, *outcomes: str) -> int:
        return sum(each.outcome in outcomes for each in self.result.periods)


def replay(history: History, setting: str, every: str = "2mo") -> Replayed:
    with tempfile.TemporaryDirectory() as scratch:
        spec = write_project(Path(scratch), history, history.load(), setting)
        words = ["backtest", "--time", TIME, "--every", every, "--spec", str(spec), "--json"]
        done = subprocess.run([sys.executable, "-m", "retrainer", *words], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return Replayed(history.name, setting, Backtest.model_validate(json.loads(done.stdout)))


def report(replays: Sequence[Replayed], target: float = 1.01) -> bool:
    """Prints the table, and says whether the targets are met."""
    print("Loss on the next period, over that of always shipping")
    print("history  setting     metric    spec   never  promoted  stopped  degraded  fits")
    for each in replays:
        checks = [period.champion_on_new_rows for period in each.result.periods]
        print(
            f"{each.history:8} {each.setting:11} {each.result.metric:8} "
            f"{each.loss_over_always('spec'):5.3f}  {each.loss_over_always('never'):5.3f}  "
            f"{each.count('promoted'):8}  {each.count('stopped'):7}  "
            f"{sum(check.degraded for check in checks if check):8}  {each.result.fits['spec']:4}"
        )
    met = sum(each.count("stopped") for each in replays) <= 1
    for setting in dict.fromkeys(each.setting for each in replays):
        losses = [each.loss_over_always("spec") for each in replays if each.setting == setting]
        mean = sum(losses) / len(losses)
        print(f"{setting}: {mean:.3f} on average (target {target}), {max(losses):.3f} at worst (target 1.03)")
        met = met and mean <= target and max(losses) <= 1.03
    for each in replays:
        for period in (period for period in each.result.periods if period.outcome != "promoted"):
            print(f"{each.history}, {each.setting}, {period.start}: {period.outcome}. {period.reason}")
    return met
