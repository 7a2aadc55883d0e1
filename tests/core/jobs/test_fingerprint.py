import itertools
from dataclasses import replace

import pytest

from retrainer.core.code.snapshot import bundled_code
from retrainer.core.jobs.fingerprint import differences, job_name
from retrainer.core.jobs.kinds.score import scoring_request
from retrainer.core.jobs.kinds.sweep import sweep_request
from retrainer.core.jobs.kinds.train import training_request
from retrainer.core.records import Compute
from retrainer.programs.training.catalog.trainers import TRAINERS, Trainer
from tests.project import Project, customers
from tests.records import ENVIRONMENT, dataset, lineage, request

SWEEP = "sweep={search_space: {max_depth: {type: choice, values: [2, 3]}}}"


@pytest.mark.parametrize(
    ("change", "why"),
    [
        ("train.inputs.max_depth=3", "input max_depth was set to 3"),
        ("data.drop=[plan]", "how the data is read or split changed"),
        ("split.fraction=0.3", "how the data is read or split changed"),
        ("train.environment_variables.MODE=hunter2", "environment variable MODE changed"),
    ],
)
def test_what_decides_the_result_changes_the_name_and_is_explained(project, change, why):
    named = "train.inputs.model=gradient_boosting"
    before, after = request(project, named), request(project, named, change)
    assert job_name(before, 1) != job_name(after, 1)
    assert differences(before.parts, after.parts) == [why]
    assert "hunter2" not in str(after.parts)


def test_data_code_and_the_type_of_an_input_change_the_name(project):
    project.write_script()
    before = request(project)
    project.write_script("pass", threshold=0.0)
    project.write_data(customers(seed=1))
    assert differences(before.parts, request(project).parts) == [
        *("the data changed", "the code changed", "input threshold changed from 0 to 0.0")
    ]


@pytest.mark.parametrize(
    "change",
    [
        *("tags.team=ml", "promote.when=never", "promote.metric=accuracy", "train.limits.timeout=9"),
        *("compute=azureml:big", "data.target=CHURN", "data.task=classification", "train.inputs.max_depth=9"),
        *("sweep.limits.max_concurrent_trials=1", "sweep.objective.primary_metric=roc_auc"),
    ],
)
def test_what_does_not_decide_the_result_leaves_the_name(project, change):
    assert job_name(request(project, SWEEP, change), 1) == job_name(request(project, SWEEP), 1)


def test_paths_leave_the_name(project, tmp_path):
    elsewhere = Project(tmp_path / "elsewhere")
    for each in (project, elsewhere):
        each.write_script()
    elsewhere.data_file.rename(elsewhere.folder / "renamed.txt")
    assert job_name(request(elsewhere, "data.path=renamed.txt"), 1) == job_name(request(project), 1)


def test_scheme_1_names_never_change(project, monkeypatch):
    """A different name here means that every user pays again for jobs that they have."""
    # Raising either is the one intended way to that.
    monkeypatch.setattr("retrainer.core.data.preparation.REVISION", 1)
    monkeypatch.setattr(Trainer, "identity", lambda *_, **__: "sklearn/1")
    project.data_file.write_text("a,b,churn\n" + "".join(f"{n},{n % 7},{n % 2}\n" for n in range(60)))
    spec, data = project.spec(SWEEP, "train.inputs.learning_rate=0.1"), dataset(project)
    training = training_request(
        spec, data, bundled_code(), ENVIRONMENT, Compute(name="", max_jobs=1, has_gpu=False)
    )
    scoring = scoring_request(spec, training, lineage(data, "m-1"))
    assert [job_name(each, 1) for each in (training, sweep_request(spec, data, training), scoring)] == [
        "churn-train-624717228837b7f9-1",
        "churn-sweep-6fa274920c02076f-1",
        "churn-score-82df2e3fd00a10f3-1",
    ]


def test_no_two_revisions_of_a_trainer_share_a_fingerprint_and_todays_are_the_released_ones(monkeypatch):
    assert {name: each.identity(default_model=False) for name, each in TRAINERS.items()} == {
        name: f"{name}/2"
        for name in ("sklearn", "pytorch", "xgboost", "tensorflow", "pretrained", "forecast", "chronos")
    }
    assert TRAINERS["sklearn"].identity(default_model=True) == "sklearn/3"
    found = {}
    for shared, default, named in itertools.product(range(12), repeat=3):
        monkeypatch.setattr("retrainer.programs.training.catalog.trainers.SHARED_REVISION", shared)
        trainer = replace(TRAINERS["sklearn"], revision=default, named_revision=named)
        found[shared, "default", default] = trainer.identity(default_model=True)
        found[shared, "named", named] = trainer.identity(default_model=False)
    assert len(set(found.values())) == len(found)
