"""Registers and splits a CSV file and one ten times as long, beside loading the short one with pandas."""

import argparse
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

MAX_MEGABYTES = 500
MAX_TIME_RATIO = 12
MAX_OVER_PANDAS = 2.5
ROWS_AT_ONCE = 50_000

# Each runs in a process of its own, since a child inherits the peak memory of the process that starts it.
WRITE = """
import sys
from benchmarks.registering import write_customers
write_customers(sys.argv[1], int(sys.argv[2]))
"""
# With all that a run has imported by then.
REGISTER = """
import sys
import mlflow, retrainer.flows
from retrainer.backends import open_workspace
from retrainer.core.workspace.state_folder import connection_for
from retrainer.core.records import Run
from retrainer.core.spec import load_spec
import time
spec = load_spec(sys.argv[1])
workspace = open_workspace(connection_for(spec))
with workspace.in_use():
    began = time.perf_counter()
    rows = workspace.resources.ensure_data(spec, None, Run("bench")).rows
print(rows, time.perf_counter() - began)
"""
LOAD = """
import sys, time, pandas
began = time.perf_counter()
print(len(pandas.read_csv(sys.argv[1])), time.perf_counter() - began)
"""


@dataclass(frozen=True)
class Cost:
    rows: int
    seconds: float
    megabytes: float


def write_customers(path: str, rows: int) -> None:
    """An identifier, a date, six numbers, six categories and a target: about 130 bytes a row."""
    import numpy as np
    import pandas as pd

    random = np.random.default_rng(0)
    kinds = ["month to month", "one year", "two years", "none, so far"]
    with open(path, "w", encoding="utf-8") as file:
        for start in range(0, rows, ROWS_AT_ONCE):
            count = min(ROWS_AT_ONCE, rows - start)
            frame = pd.DataFrame({"customer": [f"C-{n:09}" for n in range(start, start + count)]})
            frame["joined"] = np.datetime64("2015-01-01") + random.integers(0, 3650, count)
            for n in range(6):
                frame[f"amount {n}"] = random.lognormal(n, 1, count).round(2)
                frame[f"kind {n}"] = random.choice(kinds, count)
            frame["churn"] = random.choice(["yes", "no"], count)
            frame.to_csv(file, index=False, header=start == 0)


def measure(program: str, path: Path) -> Cost:
    with subprocess.Popen([sys.executable, "-c", program, path], stdout=subprocess.PIPE, text=True) as child:
        assert child.stdout is not None
        printed = child.stdout.read().split()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit("The measured program failed.")
    # macOS counts bytes, and Linux kibibytes.
    return Cost(
        int(printed[0]), float(printed[1]), usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=16_000_000, help="of the long file; the default is 2 GB")
    rows, costs = parser.parse_args().rows, []
    for count in (rows // 10, rows):
        with tempfile.TemporaryDirectory() as folder:
            data, spec = Path(folder, "data.csv"), Path(folder, "retrainer.yaml")
            subprocess.run([sys.executable, "-c", WRITE, data, str(count)], check=True)
            spec.write_text("{name: bench, data: {path: data.csv, target: churn}}")
            costs.append(cost := measure(REGISTER, spec))
            print(
                f"{data.stat().st_size / 1e9:.2f} GB, {cost.rows:,} rows: "
                f"{cost.seconds:.0f} s, {cost.megabytes:.0f} MB"
            )
            if count < rows:
                plain = measure(LOAD, data)
                over_pandas = cost.seconds / plain.seconds
                print(
                    f"  against pandas.read_csv alone: {over_pandas:.1f} times its time "
                    f"(at most {MAX_OVER_PANDAS}), {cost.megabytes / plain.megabytes:.2f} times its memory"
                )
    short, long = costs
    ratio = long.seconds / short.seconds
    print(f"Ten times the rows took {ratio:.1f} times the time (at most {MAX_TIME_RATIO}).")
    print(f"The peak was {long.megabytes:.0f} MB (under {MAX_MEGABYTES}).")
    sys.exit(over_pandas > MAX_OVER_PANDAS or ratio > MAX_TIME_RATIO or long.megabytes >= MAX_MEGABYTES)


if __name__ == "__main__":
    main()
