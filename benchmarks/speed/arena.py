"""Sets up the same work for retrainer and for each baseline."""

import json
import math
import shutil
import socket
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import pandas as pd
import psutil

from benchmarks.public_data import path_of
from benchmarks.speed.costs import Cost, cost_of
from retrainer.deployments.servers.prefect_server import Server

GRID = {"n_estimators": [50, 100, 150, 200], "max_depth": [3, 5, 8, 12, 20]}
AT_ONCE = 2
_ROOT = Path(__file__).parents[2]
_COMMAND = (
    "python script.py --data ${{inputs.data}} --target ${{inputs.target}} "
    "--n_estimators ${{inputs.n_estimators}} --max_depth ${{inputs.max_depth}}"
)


@dataclass(frozen=True)
class Work:
    data: Path
    target: str
    grid: Mapping[str, list[int]]
    # Whether retrainer runs the baseline's script, or its bundled trainer.
    script: bool = False

    @property
    def trials(self) -> int:
        return math.prod(map(len, self.grid.values()))

    def over(self, **grid: list[int]) -> Self:
        return replace(self, grid=grid)


@dataclass(frozen=True)
class Arena:
    folder: Path
    variables: Mapping[str, str]
    server: int | None = None

    def iris(self) -> Work:
        from sklearn.datasets import load_iris

        load_iris(as_frame=True).frame.to_csv(self.folder / "iris.csv", index=False)
        return Work(self.folder / "iris.csv", "target", GRID)

    def telco(self) -> Work:
        rows = pd.read_csv(path_of("Telco-Customer-Churn.csv"), na_values=" ").drop(columns="customerID")
        rows.to_csv(self.folder / "telco.csv", index=False)
        return Work(self.folder / "telco.csv", "Churn", GRID)

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder))

    def project(self, work: Work) -> Path:
        folder, first = self.new_folder(), {name: values[0] for name, values in work.grid.items()}
        train: dict[str, Any] = {"inputs": {"model": "random_forest", **first}}
        if work.script:
            (folder / "src").mkdir()
            shutil.copy(Path(__file__).with_name("baselines") / "script.py", folder / "src")
            train = {"code": "src", "command": _COMMAND, "inputs": {"target": work.target, **first}}
        sweep = {
            "sampling_algorithm": "grid",
            "search_space": {name: {"type": "choice", "values": each} for name, each in work.grid.items()},
            "objective": {"primary_metric": "log_loss"},
            "limits": {"max_total_trials": work.trials, "max_concurrent_trials": AT_ONCE},
        }
        spec = {"name": "bench", "data": {"path": str(work.data), "target": work.target}, "train": train}
        (folder / "retrainer.yaml").write_text(json.dumps(spec | ({"sweep": sweep} if work.grid else {})))
        return folder

    def python(self, folder: Path, *words: str) -> Cost:
        return cost_of([sys.executable, *words], folder, self.variables, self.server)

    def retrainer(self, folder: Path, *words: str) -> Cost:
        return self.python(folder, "-m", "retrainer", *words)

    def step(self, folder: Path, name: str) -> Cost:
        return self.python(folder, "-m", "benchmarks.speed.step", name)

    def prepared(self, work: Work) -> Path:
        self.step(folder := self.project(work), "prepare")
        return folder

    def baseline(self, name: str, work: Work, folder: Path | None = None) -> Cost:
        """It gets as many rows as retrainer trains on, which holds a fifth back for its gate."""
        folder = folder or self.new_folder()
        pd.read_csv(work.data).sample(frac=0.8, random_state=0).to_csv(folder / "train.csv", index=False)
        asked = {"data": "train.csv", "target": work.target, "grid": work.grid, "trials": work.trials}
        return self.python(
            folder, "-m", f"benchmarks.speed.baselines.{name}", json.dumps(asked | {"at_once": AT_ONCE})
        )

    @contextmanager
    def served(self) -> Iterator[Self]:
        with socket.create_server(("127.0.0.1", 0)) as listener:
            server = Server(
                "lasting", self.folder / "served", listener, {"PREFECT_SERVER_UI_ENABLED": "false"}
            )
            try:
                before = set(psutil.Process().children())
                server.start()
                (process,) = set(psutil.Process().children()) - before
                url = {"PREFECT_API_URL": f"{server.url}/api"}
                ready = replace(self, variables={**self.variables, **url}, server=process.pid)
                # Its first flow makes it compile its queries.
                ready.python(self.folder, "-m", "benchmarks.speed.baselines.empty")
                yield ready
            finally:
                server.close()


@contextmanager
def arena() -> Iterator[Arena]:
    """With no Prefect server, and a Prefect database that has had its first migration."""
    with tempfile.TemporaryDirectory() as scratch:
        variables = {
            "PYTHONPATH": str(_ROOT),
            "PREFECT_HOME": f"{scratch}/prefect",
            "PREFECT_SERVER_EPHEMERAL_ENABLED": "true",
            "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "120",
            "RETRAINER_MAX_JOBS": str(AT_ONCE),
        }
        made = Arena(Path(scratch), variables)
        made.python(made.folder, "-m", "benchmarks.speed.baselines.empty")
        yield made
