"""One row at a time to two local endpoints of the same model, of which one keeps a prediction log."""

import statistics
import tempfile
import time
from pathlib import Path

import httpx

from benchmarks.monitoring.replay import retrain
from benchmarks.replay.histories import HISTORIES, TIME
from retrainer.backends.local.workspace import LocalWorkspace
from retrainer.core.deploying.rollout import deploy
from retrainer.core.records import Run
from retrainer.core.spec import load_spec

REQUESTS = 1000
TARGET = 1.2


def report() -> bool:
    history = HISTORIES["elec"]
    rows = history.load()[:10_000]
    records = rows.drop(columns=history.target).astype({TIME: str}).to_dict("records")[:REQUESTS]
    with tempfile.TemporaryDirectory() as scratch, httpx.Client(trust_env=False) as client:
        workspace = LocalWorkspace(Path(scratch, ".retrainer"))
        file = retrain(workspace, history, rows, "default").file
        seconds: dict[str, list[float]] = {"plain": [], "logged": []}
        try:
            urls = {}
            for name, more in (("plain", []), ("logged", [f"monitor.key={TIME}"])):
                served = deploy(
                    workspace, load_spec(file, [f"deploy.online.name={name}", *more]), Run(name)
                ).online
                assert served is not None
                urls[name] = served.url, {"Authorization": f"Bearer {workspace.online.key(name)}"}
            for record in records:
                for name, (url, headers) in urls.items():
                    began = time.perf_counter()
                    client.post(url, json={"dataframe_records": [record]}, headers=headers).raise_for_status()
                    seconds[name].append(time.perf_counter() - began)
        finally:
            for name in seconds:
                workspace.online.delete(name)
    plain, logged = (statistics.quantiles(each, n=100) for each in seconds.values())
    median, tail = (logged[place] / plain[place] for place in (49, 98))
    print(f"Latency with the log over without: median {median:.2f}, 99th percentile {tail:.2f}.")
    return median <= TARGET
