"""Mangled input ends in a result or in a clear error, and soon. One seed runs always, and all in the soak."""

import io
import json
import random
import re
import time
from contextlib import suppress
from pathlib import Path

import pytest

from retrainer.core.errors import UsageError
from retrainer.core.spec import load_spec
from retrainer.core.spec.job_files.loading import load_job_file
from retrainer.programs.common.errors import InputError
from retrainer.programs.serving.request_parsing import body_of
from tests.project import ROOT, customers
from tests.tables import Read

pytestmark = pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.soak) for n in range(1, 100))]
)

TOKENS = [
    *(bytes([each]) for each in b"\0\n\r\t \"',;:[]{}#&*!|>-?\\\xff"),
    *(
        b"null",
        b"true",
        b"[]",
        b"{}",
        b"-1",
        b"0",
        b"1e999",
        b".nan",
        b"NaN",
        b"9" * 400,
        b"0x" + b"f" * 5000,
    ),
    *(b"&a ", b"*a", b"<<: ", b"!!binary ", b"!!set ", b"!!bool ", b"!!int ", b"!!omap ", b"file:", b"${{"),
    *(b'"\\ud800"', b'"\\0"', b"2024-02-30", b"\xef\xbb\xbf", b"[[1]]", b'{"a": 1}', b"x" * 300),
]
JOB = b"""
type: sweep
trial: {code: src, command: "python t.py ${{search_space.a}} ${{inputs.b}}", environment: "azureml:e@latest"}
inputs: {b: 1, data: {type: uri_file, path: d.csv}}
search_space: {a: {type: quniform, min_value: 1, max_value: 9, q: 2}, c: {type: choice, values: [1, x]}}
objective: {primary_metric: fit, goal: maximize}
sampling_algorithm: random
limits: {max_total_trials: 4, timeout: 60}
"""


def mangled(seed, samples, count):
    source = random.Random(seed)
    for _ in range(count):
        raw = source.choice(samples)
        for _ in range(source.choice([1, 1, 2, 4])):
            start = source.randrange(len(raw) + 1)
            stop = start + source.choice([0, 1, 1, 8, 60])
            if source.random() < 0.6 and (words := list(re.finditer(rb'"?[\w./]+"?', raw))):
                start, stop = source.choice(words).span()
            put = source.choice([b"", raw[start:stop] * 3, *[source.choice(TOKENS)] * 4])
            raw = raw[:start] + put + raw[stop:]
        began = time.process_time()
        yield raw
        assert time.process_time() - began < 10, raw


def test_the_reader(tmp_path, seed):
    rows = customers(30).assign(day="2024-01-31", price="1,234.50")
    samples = [rows.to_csv(index=False).encode(), rows.to_csv(sep=";", decimal=",").encode("utf-16")]
    samples += [rows.to_json(orient="records", lines=True).encode(), rows.to_parquet()]
    for write in (rows.to_excel, lambda file: rows.to_csv(file, compression="gzip")):
        write(file := io.BytesIO())
        samples.append(file.getvalue())
    for raw in mangled(seed, samples, 30):
        with suppress(InputError):
            assert Read(tmp_path, raw).cells


def test_the_loaders_of_specs_and_job_files(tmp_path, seed):
    specs = [
        re.sub(rb"#.*", b"", each.read_bytes()) for each in sorted(ROOT.glob("deployments/examples/*.yaml"))
    ]
    for load, samples in ((load_spec, specs), (load_job_file, [JOB])):
        for raw in mangled(seed, samples, 60):
            (file := tmp_path / "given.yaml").write_bytes(raw)
            with suppress(UsageError):
                assert load(Path(file))


def test_the_request_parser(seed):
    rows = customers(3)
    tables = {"dataframe_split": "split", "input_data": "split", "instances": "records", "inputs": "list"}
    params = {"params": {"probabilities": True, "index": False}}
    samples = [json.dumps({key: rows.to_dict(way)} | params).encode() for key, way in tables.items()]
    for kind, some in (("application/json", samples), ("text/csv", [rows.to_csv(index=False).encode()])):
        for raw in mangled(seed, some, 300):
            with suppress(InputError):
                assert body_of(raw, kind).rows.size <= len(raw)
