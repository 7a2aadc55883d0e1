"""`sweep: auto` against FLAML, on the same splits and with the same CPU time."""

import argparse
import json
import statistics
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from scipy.stats import sem

from benchmarks.local_jobs import swept
from benchmarks.public_data import FILES, path_of
from retrainer.core.evaluation.challenger import choose_challenger
from retrainer.core.records import Asset
from retrainer.training.dataset.read_options import Purpose, Reading
from retrainer.training.dataset.split_hash import row_positions
from retrainer.training.fit.validation import score
from retrainer.training.predict import predict
from retrainer.training.reader.table import open_table
from retrainer.training.scoring.predictions import predictions_of

# A score this close to FLAML's matches it, and one further behind than the second is far behind.
MATCH, FAR = 0.002, 0.02
SPLITS = 5


@dataclass(frozen=True)
class Contest:
    path: Path
    target: str
    metric: str
    drop: list[str]
    split: int
    seconds: float
    trainer: str


def contest(given: Contest) -> tuple[float, float, float, float, int]:
    """Our score and CPU seconds, FLAML's, and our finished trials."""
    with open_table(given.path, Reading(), Purpose()) as table:
        rows = table.frame().drop(columns=given.drop)
    # Equal rows stay together, so that neither side is paid for learning them by heart.
    held = (row_positions(rows, list(rows.columns.drop(given.target))) * SPLITS).astype(int) == given.split
    task = "regression" if given.metric == "r2" else "classification"
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        rows[~held].to_csv(folder / "train.csv", index=False)
        rows[held].to_csv(folder / "test.csv", index=False)
        ran = swept(
            folder,
            {
                "data": {"path": "train.csv", "target": given.target, "task": task},
                "split": {"path": "test.csv"},
                "train": {"trainer": given.trainer, "device": "cpu"},
                "sweep": {
                    "search_space": "auto",
                    "objective": {"primary_metric": given.metric},
                    "limits": {"timeout": given.seconds, "max_concurrent_trials": 1},
                },
            },
        )
        layout, truth = ran.workspace.layout, ran.workspace.resources.holdout_labels(ran.data)
        model = layout.asset(
            Asset(kind="model", id=choose_challenger(ran.data, ran.training, ran.sweep).source)
        )
        train, test = (layout.asset(Asset(kind=kind, id=ran.data.id)) for kind in ("train", "holdout"))
        ours = predict(model, test, json.loads(ran.workspace.resources.schema(ran.data)))
        began = time.process_time()
        theirs = _flaml(train, test, given, task, ran.cpu_seconds)
    finished = sum(trial.status == "completed" for trial in ran.sweep.job.trials)
    our_score, their_score = (score(task, truth, each.astype(str))[given.metric] for each in (ours, theirs))
    return our_score, ran.cpu_seconds, their_score, time.process_time() - began, finished


def _flaml(train: Path, test: Path, given: Contest, task: str, seconds: float) -> pd.DataFrame:
    from flaml import AutoML

    warnings.simplefilter("ignore")
    rows, held = pd.read_csv(train), pd.read_csv(test)
    labels = rows.pop(given.target)
    # LightGBM refuses some characters in a column's name.
    names = {name: f"x{number}" for number, name in enumerate(rows)}
    automl = AutoML(mlflow_logging=False)
    metric = "roc_auc_ovr" if given.metric == "roc_auc" and labels.nunique() > 2 else given.metric
    automl.fit(
        rows.rename(columns=names), labels, task=task, metric=metric, time_budget=seconds, n_jobs=1, verbose=0
    )
    features = held[list(names)].rename(columns=names)
    if task == "regression":
        return pd.DataFrame({"prediction": automl.predict(features)})
    return predictions_of(automl, features)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=15, help="the sweep's timeout")
    parser.add_argument("--splits", type=int, default=SPLITS, choices=range(1, SPLITS + 1))
    parser.add_argument("--workers", type=int, default=2, help="contests at once; each uses one core")
    parser.add_argument("--trainer", default="sklearn")
    parser.add_argument(
        "--file",
        nargs=3,
        action="append",
        metavar=("PATH", "TARGET", "METRIC"),
        help="roc_auc, accuracy or r2",
    )
    options = parser.parse_args()
    files: list[tuple[Path, str, str, list[str]]]
    files = [(Path(path).absolute(), target, metric, []) for path, target, metric in options.file or ()]
    files = files or [(path_of(name), *fields) for name, fields in FILES.items()]
    leads = []
    with ProcessPoolExecutor(options.workers, max_tasks_per_child=1) as pool:
        pending = {
            file[0].name: [
                pool.submit(contest, Contest(*file, split, options.seconds, options.trainer))
                for split in range(options.splits)
            ]
            for file in files
        }
        for name, futures in pending.items():
            try:
                results = [future.result() for future in futures]
            except BaseException:
                pool.shutdown(cancel_futures=True)
                raise
            ours, our_time, theirs, their_time, trials = map(statistics.mean, zip(*results, strict=True))
            error = float(sem([each[0] - each[2] for each in results]))
            leads.append(ours - theirs)
            print(
                f"{name}: {ours:.4f} against FLAML's {theirs:.4f}, "
                f"a lead of {ours - theirs:+.4f} ± {error:.4f}. {trials:.0f} trials in {our_time:.0f} CPU s, "
                f"which is {our_time / their_time:.2f} times FLAML's.",
                flush=True,
            )
    matched = sum(lead >= -MATCH for lead in leads)
    print(f"Matched or beat FLAML on {matched} of {len(leads)}. The worst lead is {min(leads):+.4f}.")
    return int(3 * matched < 2 * len(leads) or min(leads) < -FAR)


if __name__ == "__main__":
    sys.exit(main())
