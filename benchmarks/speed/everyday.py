"""What people do every day: a plain retrain, `predict` on a few rows, and `plan` on a folder."""

import json
from collections.abc import Iterator
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.public_data import path_of
from benchmarks.speed.arena import Arena
from benchmarks.speed.costs import Cost, interleaved
from benchmarks.speed.ratios import Ratio, wall

_PREDICT = (
    "import sys, mlflow.pyfunc, pandas; "
    "print(mlflow.pyfunc.load_model(sys.argv[1]).predict(pandas.read_csv('few.csv')))"
)
_NEW_ROWS = 200


def _telco() -> pd.DataFrame:
    return pd.read_csv(path_of("Telco-Customer-Churn.csv"), dtype=str, keep_default_na=False)


def _project(place: Arena, data: str) -> Path:
    spec = {"name": "bench", "data": {"path": data, "target": "Churn"}}
    ((folder := place.new_folder()) / "retrainer.yaml").write_text(json.dumps(spec))
    return folder


def _newest(folder: Path, pattern: str) -> Path:
    return max((folder / ".retrainer").glob(pattern), key=lambda each: each.stat().st_mtime)


def retraining(place: Arena, rounds: int) -> Iterator[Ratio]:
    rows, folder, times = _telco(), _project(place, "data.csv"), 3 * rounds
    lengths = count(len(rows) - times * _NEW_ROWS, _NEW_ROWS)

    def retrain() -> Cost:
        rows[: next(lengths)].to_csv(folder / "data.csv", index=False)
        return place.retrainer(folder, "run")

    def script() -> Cost:
        data = _newest(folder, "datasets/*")
        flags = [f"--data={data}/train.csv", f"--schema={data}/schema.json", f"--output={place.new_folder()}"]
        flags += ["--target=Churn", "--task=classification", "--key=customerID"]
        return place.python(folder, "-m", "retrainer.programs.training.train_sklearn", *flags)

    retrain()
    ours, alone = interleaved(times, {"a retrain": retrain, "the script": script})
    yield wall("A retrain on grown data with no server, over its training script", ours, alone, most=2)

    rows[:2].drop(columns="Churn").to_csv(folder / "few.csv", index=False)
    ours, theirs = interleaved(
        5 * rounds,
        {
            "predict": partial(place.retrainer, folder, "predict", "few.csv"),
            "MLflow": partial(place.python, folder, "-c", _PREDICT, str(_newest(folder, "models/*"))),
        },
    )
    yield wall("predict on two rows, over loading the model with MLflow", ours, theirs, most=1.1)


def parts(place: Arena, rounds: int) -> Iterator[Ratio]:
    rows, folders = _telco(), {number: _project(place, "data") for number in (300, 1)}
    for number, folder in folders.items():
        (folder / "data").mkdir()
        for part, chosen in enumerate(np.array_split(np.arange(len(rows)), number)):
            rows.iloc[chosen].to_csv(folder / f"data/{part:03}.csv", index=False)
    many, one = interleaved(
        5 * rounds, {f"{n} files": partial(place.retrainer, folders[n], "plan") for n in folders}
    )
    yield wall("plan on 300 part files, over the same rows in one", many, one, most=1.5)


def pipeline(place: Arena, rounds: int) -> Iterator[Ratio]:
    def chain(length: int) -> Cost:
        jobs = {
            f"s{n}": {
                "command": "echo > ${{outputs.out}}/file",
                "inputs": {"before": f"${{{{parent.jobs.s{n - 1}.outputs.out}}}}"} if n else {},
                "outputs": {"out": None},
            }
            for n in range(length)
        }
        ((folder := place.new_folder()) / "job.yml").write_text(
            json.dumps({"type": "pipeline", "jobs": jobs})
        )
        return place.retrainer(folder, "job", "submit", "-f", "job.yml")

    ten, one = interleaved(3 * rounds, {"ten steps": partial(chain, 10), "one step": partial(chain, 1)})
    yield Ratio("Each step of a pipeline beyond the first, wall seconds", (ten.wall - one.wall) / 9, most=1)
    yield wall("A chain of ten trivial steps over one", ten, one, most=3)
