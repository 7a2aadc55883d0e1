"""retrainer's side of a contest."""

import io
import json
import sys
import time
from contextlib import redirect_stdout
from pathlib import Path

from benchmarks.local_jobs import swept
from benchmarks.tuning.contest import Contest, Result
from retrainer.core.gate.challenger import choose_challenger
from retrainer.core.records import Asset
from retrainer.programs.scoring.scorer import Scorer
from retrainer.programs.training.fit.main import train

# Of the seconds, the share for the trials. The training job and the ensemble's job use the rest.
_SWEEP_SHARE = 0.75


def ours(given: Contest) -> tuple[Result, Result, float]:
    """`sweep: auto`, the default model, and the default's fitting time over that of plain boosting."""
    with given.folder() as folder:
        limits = {"timeout": given.seconds * _SWEEP_SHARE, "max_concurrent_trials": 1}
        ran = swept(
            folder,
            {
                "data": {"path": "train.csv", "target": given.target, "task": given.task},
                "split": {"path": "test.csv"},
                "sweep": {
                    "search_space": "auto",
                    "objective": {"primary_metric": given.metric},
                    "limits": limits,
                },
            },
        )
        layout = ran.workspace.layout
        rows, test, schema = (
            layout.asset(Asset(kind=each, id=ran.data.id)) for each in ("train", "holdout", "schema")
        )

        def error(model: Path) -> float:
            return given.error(folder, Scorer(model, json.loads(schema.read_bytes())).table_of_file(test))

        def fitted(model: str, output: Path) -> float:
            flags = {
                "data": rows,
                "schema": schema,
                "target": given.target,
                "task": given.task,
                "output": output,
                "model": model,
            }
            sys.argv[1:], began = [f"--{name}={value}" for name, value in flags.items()], time.process_time()
            with redirect_stdout(io.StringIO()):
                train("sklearn", None)
            return time.process_time() - began

        best = layout.asset(
            Asset(kind="model", id=choose_challenger(ran.data, ran.training, ran.sweep).source)
        )
        # The first fit pays for imports.
        _, plain, seconds = (
            fitted(model, folder / model) for model in ("linear", "gradient_boosting", "auto")
        )
        return Result(error(best), ran.cpu_seconds), Result(error(folder / "auto"), seconds), seconds / plain
