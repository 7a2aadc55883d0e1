import json
from pathlib import Path

import pandas as pd
import pytest

from retrainer.core.backtest import replay
from retrainer.core.backtest.periods import Timeline
from retrainer.programs.reader.table import open_table
from tests.batches import flipped, orders

CHURN = {"path": "data.csv", "target": "churn", "drop": ["spend"]}


@pytest.mark.usefixtures("warm_jobs")
@pytest.mark.slow
def test_a_backtest_replays_the_checks_and_the_gate_apart_from_the_workspace_and_resumes(
    project, cli, monkeypatch
):
    # The script fails if its code holds the data, and with it the future.
    project.write_script("assert not os.path.exists('data.csv'); save(output, threshold)", data=CHURN)
    train = json.loads(project.spec_file.read_text())["train"]
    project.change_spec(
        train=train | {"code": ".", "command": train["command"].replace("train.py", "src/train.py")}
    )
    rows = pd.concat([orders(1200), flipped(orders(200, 60)), orders(200, 70)])
    rows.assign(day=rows["day"].dt.strftime("%d.%m.%Y")).to_csv(
        project.data_file, sep=";", decimal=",", index=False
    )
    words = ["backtest", "--time", "Day", "--every", "10d", "--periods", "3", "--spec", project.spec_file]
    apply_verdict = replay.apply_verdict

    def interrupted(*given):
        if apply_verdict(*given).champion.version == 2:
            raise KeyboardInterrupt
        return apply_verdict(*given)

    with monkeypatch.context() as patch:
        patch.setattr(replay, "apply_verdict", interrupted)
        code, _, errors = cli(*words)
    assert (code, "period 1 of 3: promoted" in errors, "Run this again" in errors) == (130, True, True)

    result = json.loads(cli(*words, "--json")[1])
    periods = result["periods"]
    assert [(each["start"], each["outcome"], each["version"], each["rows"]) for each in periods] == [
        ("2025-02-19", "promoted", 1, 200),
        ("2025-03-01", "promoted", 2, 200),
        ("2025-03-11", "stopped", 2, 200),
    ]
    later = rows[-200:]
    recalls = ((later["usage"] > 0) == (later["churn"] == "yes")).groupby(later["churn"]).mean()
    assert (result["metric"], periods[2]["scores"]["spec"]) == (
        "balanced_accuracy",
        pytest.approx(recalls.mean()),
    )
    assert result["policies"]["never"] == pytest.approx(sum(each["scores"]["never"] for each in periods) / 3)
    assert result["fits"] == {"spec": 4, "always": 3, "never": 1}
    assert all(each in Path(result["report"]).read_text() for each in ("image/svg+xml", "backwards"))

    jobs = project.folder / ".retrainer-backtest/jobs"
    assert (len(list(jobs.glob("*-train-*"))), project.home.exists()) == (5, False)
    assert "  job " not in cli(*words)[2]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ([], "Add --time COLUMN"),
        (["--time", "dya"], "Did you mean 'day'"),
        (["--time", "plan"], "neither dates nor numbers"),
        (["--time", "day"], "runs from 2025-01-01 to 2025-02-19"),
        (["--time", "day", "--every", "10d"], "lower --periods to 4"),
        (["--time", "day", "--every", "often"], "a length such as"),
        (["--time", "month"], "'month' holds numbers"),
        (["--time", "day", "--set", "split.path=data.csv"], "cannot replay split.path"),
    ],
)
def test_a_backtest_that_cannot_work_says_why_and_creates_nothing(project, cli, words, said):
    project.write_data(orders(1000))
    code, _, errors = cli("backtest", "--spec", project.spec_file, *words)
    assert (code, said in errors, list(project.folder.glob(".retrainer*"))) == (2, True, []), errors


@pytest.mark.parametrize(("time", "every"), [("day", "1.5w"), ("usage", "0.3")])
def test_each_row_after_the_first_retrain_is_in_one_period(project, tmp_path, time, every):
    project.write_data(orders(1000).sample(frac=1, random_state=0))
    with open_table(project.data_file) as table:
        timeline = Timeline(table, time, "churn")
        spans = timeline.spans(every, 4)
        timeline.write(tmp_path / "before.csv", spans[0].start)
    assert len(pd.read_csv(tmp_path / "before.csv")) + sum(map(timeline.rows_in, spans)) == 1000
