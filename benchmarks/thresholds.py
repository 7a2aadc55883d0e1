"""Holds the threshold that a run chooses to the best one in hindsight, on rows that it never saw."""

import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import mlflow.sklearn
import numpy as np
import pandas as pd

from benchmarks.public_data import FILES, path_of
from retrainer.backends.local.workspace import LocalWorkspace
from retrainer.core.lifecycle import steps as lifecycle
from retrainer.core.records import Asset, Run
from retrainer.core.spec import load_spec

NAMES = ("Telco-Customer-Churn.csv", "bank.csv")
MISS, ALARM = 80, 15
SPLITS, FRESH = 10, 0.3
TARGET = 1.05


def costs_over_hindsight(name: str, seed: int) -> list[float]:
    """At the run's threshold, at the one that is right for calibrated probabilities, and at 0.5."""
    target, _, drop = FILES[name]
    rows = pd.read_csv(path_of(name), sep=None, engine="python", dtype=str).drop(columns=drop)
    fresh = rows.sample(frac=FRESH, random_state=seed)
    with tempfile.TemporaryDirectory() as scratch:
        rows.drop(fresh.index).to_csv(Path(scratch, "rows.csv"), index=False)
        (file := Path(scratch, "retrainer.yaml")).write_text(
            f"name: costs\ndata: {{path: rows.csv, target: {target}}}\n"
            f"promote: {{costs: {{false_negative: {MISS}, false_positive: {ALARM}}}}}"
        )
        spec, workspace, run = load_spec(file), LocalWorkspace(Path(scratch, ".retrainer")), Run("benchmark")
        workspace.connect(spec)
        job = lifecycle.train(workspace, spec, lifecycle.prepare_and_check(workspace, spec, run), run).job
        model = mlflow.sklearn.load_model(str(workspace.layout.asset(Asset(kind="model", id=job.name))))
    actual, rated = (fresh[target].str.lower() == "yes").to_numpy(), model.predict_proba(fresh)[:, 1]

    def cost(flagged: Any) -> float:
        return float((MISS * (actual & ~flagged) + ALARM * (flagged & ~actual)).mean())

    best = min(cost(rated >= cut) for cut in [*rated, 2])
    ours = model.predict(fresh) == model.classes_[1]
    return [cost(each) / best for each in (ours, rated >= ALARM / (ALARM + MISS), rated >= 0.5)]


def main() -> None:
    path_of(NAMES[0])
    print("| Data | The run's threshold | Its worst split | 15/95 | 0.5 |\n" + "|---" * 5 + "|")
    means = []
    with ProcessPoolExecutor() as pool:
        for name in NAMES:
            found = np.array([*pool.map(costs_over_hindsight, [name] * SPLITS, range(SPLITS))])
            ours, plain, half = found.mean(axis=0)
            print(f"| {name} | {ours:.3f} | {found[:, 0].max():.3f} | {plain:.3f} | {half:.3f} |", flush=True)
            means.append(ours)
    sys.exit(bool(max(means) > TARGET))


if __name__ == "__main__":
    main()
