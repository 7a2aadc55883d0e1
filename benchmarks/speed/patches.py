"""What each use of a library's private parts saves. One that is kept for speed must halve the CPU time."""

import json
import os
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from benchmarks.speed.arena import Arena
from benchmarks.speed.costs import Cost, interleaved
from benchmarks.speed.ratios import Ratio, cpu

_FORKSERVER = "retrainer.backends.local.forkserver"
_LIST_VERSIONS = (
    "import mlflow; uri = 'sqlite:///.retrainer/mlflow.db'; "
    "print(mlflow.MlflowClient(uri, uri).search_model_versions())"
)


def _without(place: Arena, module: str, change: str) -> Arena:
    """Its warm server starts by making `change` to one of the forkserver's modules."""
    lines = ["import sys", f"if '{_FORKSERVER}.server' in sys.orig_argv:"]
    lines += [f"    from {_FORKSERVER} import {module}", f"    {module}.{change}"]
    ((folder := place.new_folder()) / "sitecustomize.py").write_text("\n".join(lines))
    path = f"{folder}{os.pathsep}{place.variables['PYTHONPATH']}"
    return replace(place, variables={**place.variables, "PYTHONPATH": path})


def patches(place: Arena, rounds: int) -> Iterator[Ratio]:
    work = place.iris()
    place.retrainer(folder := place.project(work.over()), "run")
    theirs, ours = interleaved(
        5 * rounds,
        {
            "MLflow's client": partial(place.python, folder, "-c", _LIST_VERSIONS),
            "model list": partial(place.retrainer, folder, "model", "list"),
        },
    )
    yield cpu("Listing versions with MLflow's client, over model list with its SQL", theirs, ours, least=2)

    def script_sweep(where: Arena) -> Cost:
        return where.step(where.prepared(replace(work, script=True)), "sweep")

    def pytorch_sweep(where: Arena) -> Cost:
        file = where.project(work) / "retrainer.yaml"
        spec = json.loads(file.read_text()) | {"train": {"trainer": "pytorch", "inputs": {"epochs": 10}}}
        rates = [(1 + n) / 1000 for n in range(work.trials)]
        spec["sweep"]["search_space"] = {"learning_rate": {"type": "choice", "values": rates}}
        file.write_text(json.dumps(spec))
        where.step(file.parent, "prepare")
        return where.step(file.parent, "sweep")

    unshared = _without(place, "mlflow_requirements_patch", "share_inferences = lambda *_: None")
    unloaded = _without(place, "torch_private", "OPTIMIZER_MODULE = 'torch'")
    for name, sweep, plain in (
        ("A script's sweep without shared requirements", script_sweep, unshared),
        ("A PyTorch sweep without the optimiser's module loaded", pytorch_sweep, unloaded),
    ):
        slow, fast = interleaved(rounds, {"without": partial(sweep, plain), "with": partial(sweep, place)})
        yield cpu(f"{name}, over with", slow, fast, least=2)
