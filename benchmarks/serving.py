"""Local endpoints: latency against `mlflow models serve`, and memory against the rows scored. For Linux."""

import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import pandas as pd
import psutil

from benchmarks.plain_pipelines import save_plain
from benchmarks.public_data import path_of

MOST_LATENCY = 1.2
MOST_OVER_PLAIN = 0.5
MOST_WHEN_BUSY = 1.5
MOST_MEMORY = 1.1
# Runs a command, and prints the peak memory of its largest process. A child would inherit this one's peak.
_PEAK = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def retrainer(folder: Path, *words: str) -> bytes:
    command = [sys.executable, "-m", "retrainer", *words]
    return subprocess.check_output(command, cwd=folder, stderr=subprocess.DEVNULL)


@contextmanager
def mlflow_serving(model: str) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    process = psutil.Popen(
        [
            sys.executable,
            "-m",
            "mlflow",
            "models",
            "serve",
            "-m",
            model,
            f"--port={port}",
            "--env-manager=local",
        ],
        env=os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"},
        cwd=model,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    try:
        while True:
            assert process.poll() is None, "mlflow models serve has ended"
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.2)
        yield f"http://127.0.0.1:{port}/invocations"
    finally:
        for each in [*process.children(recursive=True), process]:
            each.kill()
        process.wait()


def client(url: str, key: str) -> Callable[[bytes], tuple[float, object]]:
    address, headers = urlsplit(url), {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
    connection = HTTPConnection(address.netloc)

    def ask(body: bytes) -> tuple[float, object]:
        began = time.perf_counter()
        connection.request("POST", address.path, body, headers)
        reply = connection.getresponse().read()
        return time.perf_counter() - began, json.loads(reply)["predictions"]

    return ask


def endpoint(folder: Path) -> Callable[[bytes], tuple[float, object]]:
    served = json.loads(retrainer(folder, "deploy", "--json"))["online"]
    return client(served["url"], served["key"])


def body_of(rows: pd.DataFrame) -> bytes:
    return f'{{"dataframe_split": {rows.to_json(orient="split")}}}'.encode()


def against_plain(folder: Path, kind: str, rows: pd.DataFrame, labels: "pd.Series[str]") -> bool:
    save_plain(kind, rows, labels, folder / kind)
    with mlflow_serving(str(folder / kind)) as url:
        clients, body = (endpoint(folder), client(url, "")), body_of(rows[:1])
        pairs = [[ask(body)[0] for ask in clients] for _ in range(305)][5:]
    ours, theirs = map(statistics.median, zip(*pairs, strict=True))
    print(
        f"{kind}, one row: median {1000 * ours:.1f} ms, {ours / theirs:.2f} times MLflow's with a plain "
        f"pipeline (at most {MOST_OVER_PLAIN})"
    )
    return bool(ours / theirs <= MOST_OVER_PLAIN)


def when_busy(folder: Path, rows: pd.DataFrame) -> bool:
    ask, body = endpoint(folder), body_of(rows[:1])
    server = psutil.Process(int(next(folder.glob(".retrainer/endpoints/online/*/server.pid")).read_text()))

    def used() -> float:
        return sum(sum(each.cpu_times()[:2]) for each in (server, *server.children()))

    def cpu_seconds(rivals: int) -> float:
        spinning = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(rivals)]
        try:
            before = used()
            for _ in range(100):
                ask(body)
            return used() - before
        finally:
            for each in spinning:
                each.kill()
                each.wait()

    ratio = statistics.median(cpu_seconds(len(os.sched_getaffinity(0))) / cpu_seconds(0) for _ in range(3))
    print(f"With every core busy, one row takes {ratio:.2f} times the CPU time (at most {MOST_WHEN_BUSY})")
    return ratio <= MOST_WHEN_BUSY


def latency(folder: Path, rows: pd.DataFrame, model: str) -> Iterator[bool]:
    with mlflow_serving(model) as url:
        clients = endpoint(folder), client(url, "")
        for count, rounds in ((1, 200), (100, 100), (5000, 20)):
            body = body_of(rows[:count])
            pairs = [[ask(body) for ask in clients] for _ in range(rounds + 5)][5:]
            assert all(ours[1] == theirs[1] for ours, theirs in pairs)
            ours, theirs = ([seconds for seconds, _ in own] for own in zip(*pairs, strict=True))
            ratio = statistics.median(ours) / statistics.median(theirs)
            tail = statistics.quantiles(ours, n=20)[-1] / statistics.quantiles(theirs, n=20)[-1]
            print(
                f"{count} rows: median {1000 * statistics.median(ours):.1f} ms, {ratio:.2f} times MLflow's "
                f"(at most {MOST_LATENCY}); 95th percentile {tail:.2f} times"
            )
            yield ratio <= MOST_LATENCY


def memory(folder: Path, rows: pd.DataFrame) -> bool:
    peaks = []
    for count in (100_000, 1_000_000):
        rows.sample(count, replace=True, random_state=0).to_csv(folder / "new.csv", index=False)
        scoring = [sys.executable, "-m", "retrainer", "predict", "--batch", "new.csv", "-o", "out.csv"]
        began = time.perf_counter()
        peak = subprocess.check_output(
            [sys.executable, "-c", _PEAK, *scoring], cwd=folder, stderr=subprocess.DEVNULL
        )
        peaks.append(int(peak) / 1024)
        print(
            f"{count:,} rows: {peaks[-1]:.0f} MB in the largest process, {time.perf_counter() - began:.0f} s"
        )
    print(f"Ten times the rows take {peaks[1] / peaks[0]:.2f} times the memory (at most {MOST_MEMORY})")
    return peaks[1] / peaks[0] <= MOST_MEMORY


def main() -> int:
    rows = pd.read_csv(path_of("Telco-Customer-Churn.csv"), na_values=" ").drop(columns="customerID").dropna()
    with tempfile.TemporaryDirectory() as scratch:
        rows.to_csv((folder := Path(scratch)) / "data.csv", index=False)
        spec = {
            "name": "bench",
            "data": {"path": "data.csv", "target": "Churn"},
            "promote": {"when": "always"},
        }
        (folder / "retrainer.yaml").write_text(json.dumps(spec | {"deploy": {"online": True, "batch": True}}))
        features, met = rows.drop(columns="Churn"), []
        try:
            for kind in ("linear", "gradient_boosting", "auto"):
                ran = json.loads(retrainer(folder, "run", "--json", f"--set=train.inputs.model={kind}"))
                met.append(against_plain(folder, kind, features, rows["Churn"]))
            met += [when_busy(folder, features), *latency(folder, features, ran["model"]["path"])]
            return int(not all([*met, memory(folder, features)]))
        finally:
            retrainer(folder, "deploy", "--stop")


if __name__ == "__main__":
    sys.exit(main())
