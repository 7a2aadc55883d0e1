"""Six public files, from their raw bytes. Each reference is a mean of five folds of gradient boosting."""

import json
import sys
from importlib import import_module

import pytest

from retrainer.core.data.checks import check_data
from retrainer.programs.common.files import LABELS_FILE
from retrainer.programs.scoring.scorer import Scorer
from retrainer.programs.training.fit.validation import score
from tests.records import dataset
from tests.trainers import MODULES, need_framework, together

PENGUINS = ["Sample Number", "Individual ID", "studyName", "Region", "Stage", "Date Egg", "Comments"]
# The file, its target, what is dropped, the metric, the reference, and the noise allowed to one holdout.
FILES = [
    ("Telco-Customer-Churn.csv", "churn", [], "roc_auc", 0.834, 0.03),
    ("bank.csv", "y", ["duration"], "roc_auc", 0.735, 0.08),
    ("default-of-credit-card-clients.csv", "Default Payment Next Month", [], "roc_auc", 0.782, 0.025),
    # The reference for a forest once duplicates are removed, since they stay on one side here.
    ("winequality-white.csv", "quality", [], "accuracy", 0.555, 0.05),
    ("penguins_raw.csv", "Species", PENGUINS, "accuracy", 0.991, 0.04),
    ("bike_day.csv", "cnt", ["dteday", "casual", "registered"], "r2", 0.878, 0.05),
]
# As the references' folds are.
AT_RANDOM = {"detect_time": False}
each_file = pytest.mark.parametrize(("name", "target", "drop", "metric", "reference", "noise"), FILES)


def marks(trainer, file):
    if trainer == "sklearn":
        return pytest.mark.soak if file[0].startswith("wine") else ()
    return together if file in (FILES[0], FILES[-1]) else pytest.mark.soak


@pytest.mark.slow
@pytest.mark.parametrize(
    ("trainer", "file"),
    [
        pytest.param(trainer, file, id=f"{trainer}-{file[0]}", marks=marks(trainer, file))
        for trainer in MODULES
        for file in FILES
    ],
)
def test_a_file_trains_to_its_reference(project, shared_data, monkeypatch, trainer, file):
    name, target, drop, metric, reference, noise = file
    need_framework(trainer)
    project.write_spec(
        data={"path": str(shared_data / name), "target": target, "drop": drop}, split=AT_RANDOM
    )
    data = dataset(project)
    parts, model = project.home / "datasets" / data.id, project.folder / "model"
    flags = {"data": parts / "train.csv", "schema": parts / "schema.json", "target": target, "output": model}
    flags["device"] = "cpu"
    monkeypatch.setattr(sys, "argv", ["train", *(f"--{flag}={value}" for flag, value in flags.items())])
    import_module(f"retrainer.programs.training.train_{trainer}").main()
    scorer = Scorer(model, json.loads(flags["schema"].read_text()))
    predictions = scorer.table_of_file(parts / "holdout.csv").astype(str)
    scores = score(data.task, json.loads(project.workspace.resources.part(data, LABELS_FILE)), predictions)
    print(trainer, name, metric, scores[metric])
    assert scores[metric] == pytest.approx(reference, abs=noise)
    assert "leaks" not in data.findings


@pytest.mark.soak
@pytest.mark.usefixtures("prefect_server")
@each_file
def test_a_file_goes_through_the_lifecycle(
    project, shared_data, name, target, drop, metric, reference, noise
):
    project.write_spec(
        data={"path": str(shared_data / name), "target": target, "drop": drop},
        split=AT_RANDOM,
        promote={"metric": metric},
    )
    assert project.run().challenger == pytest.approx(reference, abs=noise)


@pytest.mark.parametrize(
    ("name", "target", "expected"),
    [
        (
            "bike_day.csv",
            "cnt",
            ["'casual', 'registered' together", "'instant': left out"],
        ),
        ("winequality-white.csv", "quality", ["937 of 4,898 rows are duplicates", "under 10 rows each: '9'"]),
    ],
)
def test_what_is_known_to_be_wrong_is_found(project, shared_data, name, target, expected):
    task = "classification" if target == "quality" else None
    project.write_spec(data={"path": str(shared_data / name), "target": target, "task": task})
    found = "\n".join(check_data(project.spec("data.checks.leaks=warn"), dataset(project), []))
    assert [text for text in expected if text not in found] == []
