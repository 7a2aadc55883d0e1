import json
import sys

import numpy as np
import pandas as pd
import pytest
from mlflow.utils.proto_json_utils import dataframe_from_parsed_json, parse_tf_serving_input

from retrainer.programs.common.errors import InputError
from retrainer.programs.scoring.scorer import Scorer
from retrainer.programs.serving.request_parsing import body_of
from retrainer.programs.training.fit.main import train
from tests.capped import capped
from tests.scoring import Prepared, by_the_endpoint


@pytest.mark.parametrize(
    ("key", "given"),
    [
        ("dataframe_split", {"columns": ["a", "b"], "index": [4, 5], "data": [[1, "x"], [2.5, None]]}),
        ("dataframe_split", {"data": [[1, [2, 3]], [4, [5, 6]]]}),
        ("dataframe_records", [{"a": 1, "b": "x"}, {"b": {"c": 1}, "a": 2}]),
        ("inputs", {"a": [1, 2], "b": ["x", "y"], "c": 3}),
        ("inputs", [[1, 2], [3, 4]]),
        ("instances", [1.5, 2]),
    ],
)
def test_a_body_is_the_table_that_mlflow_reads(key, given):
    if key.startswith("dataframe"):
        theirs = dataframe_from_parsed_json(given, key.removeprefix("dataframe_"))
    else:
        theirs = pd.DataFrame(parse_tf_serving_input({"inputs": given}))
    ours = body_of(json.dumps({key: given}).encode(), "application/json").rows
    assert ours.to_dict("list") == theirs.to_dict("list")


def test_a_small_body_cannot_make_a_large_table():
    said = capped(
        "from retrainer.programs.serving.request_parsing import body_of, InputError",
        """
        import json
        for body in [
            {"dataframe_records": [{f"k{n}": 1} for n in range(8000)]},
            {"instances": [{}] * 200_000 + [dict.fromkeys(map(str, range(9000)), 1)]},
            {"inputs": {"a": [1] * 100_000} | dict.fromkeys(map(str, range(9000)), 1)},
            {"input_data": {"data": [[1] * 30_000]}},
            {"inputs": json.loads("[" * 60 + "]" * 60)},
            {"inputs": {"a": [1] * 20_000, "b": "x" * 100_000}},
            {"inputs": ["x" * 100_000] + [""] * 100_000},
        ]:
            try:
                print(body_of(json.dumps(body).encode(), "application/json").rows.shape)
            except InputError as error:
                print(error.cause)
        """,
        megabytes=150,
        seconds=10,
    )
    causes = [*["cells that are left out"] * 3, "limit is 25,000", "50 levels", "characters", "(100001, 1)"]
    assert [cause for cause, line in zip(causes, said, strict=True) if cause not in line] == []


@pytest.mark.integration
def test_among_numbers_infinity_is_a_blank_and_true_is_refused_as_in_a_file(tmp_path, monkeypatch):
    sizes = np.arange(60.0)
    pd.DataFrame({"size": sizes, "other": sizes % 7, "y": sizes * 2}).to_csv(
        file := tmp_path / "rows.csv", index=False
    )
    data, output = Prepared(file), tmp_path / "model"
    flags = [f"--data={data.train}", f"--schema={data.schema_file}", f"--output={output}", "--model=linear"]
    monkeypatch.setattr(sys, "argv", ["train", *flags, "--target=y", "--task=regression"])
    train("sklearn", None)
    scorer = Scorer(output, data.schema)
    cells = ["1", "Infinity", "-Infinity", "null"]
    file.write_text("size,other\n" + "".join(f"{cell},1\n" for cell in cells))
    records = ",".join(f'{{"size": {cell}, "other": 1}}' for cell in cells)
    expected, _ = data.by_predict(scorer, file)
    assert by_the_endpoint(scorer, f"[{records}]").prediction.tolist() == expected.prediction.tolist()
    for cell in ("true", '"false"'):
        file.write_text(f"size,other\n{cell},1\n")
        with pytest.raises(InputError, match="'size' holds no number"):
            data.by_predict(scorer, file)
        with pytest.raises(
            AssertionError, match=r"should hold numbers, so \[.{1,2}(true|false).{1,2}\] cannot be read"
        ):
            by_the_endpoint(scorer, f'[{{"size": {cell}, "other": 1}}]')
