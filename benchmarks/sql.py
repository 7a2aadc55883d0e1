"""Registers the rows of a query on a real PostgreSQL server, and checks that this takes flat memory."""

import argparse
import os
import runpy
import sys
import tempfile
from pathlib import Path

from benchmarks.registering import MAX_MEGABYTES, measure

TABLE = """
create table customers as select
    'C-' || n as customer, date '2015-01-01' + (random() * 3650)::int as joined,
    (random() * 500)::numeric(8, 2) as amount, random() as usage, (random() * 30)::int as visits,
    (array['basic', 'plus', 'pro', null])[1 + n % 4] as plan, random() < 0.5 as mobile,
    random() < 0.3 as churn
from generate_series(1, {rows}) n
"""
SPEC = '{name: bench, data: {sql: {url: "env:BENCH_URL", query: "select * from customers"}, target: churn}}'
# With all that a run has imported by then.
REGISTER = """
import sys, time
import mlflow, retrainer.flows
from retrainer.backends import open_workspace
from retrainer.core.data.sql.snapshot import with_snapshot
from retrainer.core.records import Run
from retrainer.core.spec import load_spec
from retrainer.core.workspace.state_folder import connection_for
spec = load_spec(sys.argv[1])
workspace, began = open_workspace(connection_for(spec)), time.perf_counter()
with workspace.in_use(), with_snapshot(spec, str) as taken:
    rows = workspace.resources.ensure_data(taken, None, Run("bench")).rows
print(rows, time.perf_counter() - began)
"""
LOAD = """
import os, time, pandas
began = time.perf_counter()
url = os.environ["BENCH_URL"].replace("postgresql", "postgresql+psycopg")
print(len(pandas.read_sql("select * from customers", url)), time.perf_counter() - began)
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    rows, postgres = parser.parse_args().rows, runpy.run_path("tests/postgres.py")
    with postgres["server"]() as url, tempfile.TemporaryDirectory() as folder:
        postgres["execute"](url, TABLE.format(rows=rows))
        os.environ["BENCH_URL"] = url
        (spec := Path(folder, "retrainer.yaml")).write_text(SPEC)
        ours, plain = measure(REGISTER, spec), measure(LOAD, spec)
    print(f"{ours.rows:,} rows: {ours.seconds:.0f} s, {ours.megabytes:.0f} MB (under {MAX_MEGABYTES}).")
    print(
        f"Against pandas.read_sql alone: {ours.seconds / plain.seconds:.1f} times its time, "
        f"{ours.megabytes / plain.megabytes:.2f} times its memory."
    )
    sys.exit(ours.rows != rows or ours.megabytes >= MAX_MEGABYTES)


if __name__ == "__main__":
    main()
