import json
from datetime import UTC, datetime
from pathlib import Path
from shutil import copytree

import pytest

from retrainer.backends.local.workspace import LocalWorkspace
from retrainer.core.evaluation.rollback_guard import trainer_of, undoes_rollback, with_trainers
from retrainer.core.records import Ensemble, Environment, Lineage, ModelVersion, Packages

STORED = Path(__file__).parents[2] / "promises/format_1"
RELEASED = Lineage.model_validate_json(next(STORED.glob("models/*/*.json")).read_bytes())
REJECTED = RELEASED.model_copy(update={"trainer": "sklearn"})


def after_a_rollback_from(rejected):
    first = rejected.model_copy(update={"source": "first", "inputs": {"max_depth": 1}})
    lineages = [first, rejected, first.model_copy(update={"restores": 1})]
    return [
        ModelVersion(name="m", version=number, path=None, created=datetime.now(UTC), lineage=lineage)
        for number, lineage in enumerate(lineages, 1)
    ]


def is_kept_out(rejected, *, default=False, **changes):
    challenger = rejected.model_copy(update=changes)
    return bool(undoes_rollback(challenger, after_a_rollback_from(rejected), default_environment=default))


def environment(version, *pip, support=(), azure=False):
    packages = Packages(pip=pip, support=support)
    return Environment(
        version=version, built=True, packages=packages, python="3.11", resolved={}, reference=version * azure
    )


def test_an_ensemble_stays_out_whichever_trial_leads():
    ensemble = Ensemble(members=(), row_milliseconds=1, megabytes=1)
    rejected = REJECTED.model_copy(update={"ensemble": ensemble})
    assert is_kept_out(rejected, inputs={"max_depth": 9})
    assert not is_kept_out(rejected, inputs={"max_depth": 9}, ensemble=None)


def test_a_bundled_trainer_is_known_by_its_name_and_a_script_by_its_code():
    script = REJECTED.model_copy(update={"trainer": ""})
    assert is_kept_out(REJECTED, code="another release")
    assert is_kept_out(script)
    assert not is_kept_out(REJECTED, trainer="xgboost")
    assert not is_kept_out(REJECTED, inputs={"max_depth": 9})
    assert not is_kept_out(script, code="edited")
    assert not is_kept_out(script, trainer="sklearn", code="bundled")


@pytest.mark.parametrize(
    ("before", "now", "default", "kept_out"),
    [
        (environment("a", "numpy"), environment("b", "numpy"), True, True),
        (environment("a", "numpy", support=("mlflow<3",)), environment("b", "numpy"), False, True),
        (environment("a", "numpy==1"), environment("b", "numpy==2"), False, False),
        (environment("a", "numpy==1"), environment("b", "numpy"), True, False),
        (
            environment("a", "numpy==1", azure=True),
            environment("b", "numpy==2", azure=True),
            True,
            True,
        ),
        (environment("a", azure=True), environment("b", azure=True), False, False),
        (environment("a", azure=True), environment("a", azure=True), False, True),
    ],
    ids=["upgraded", "our support", "repinned", "unpinned", "our pins", "another image", "the same image"],
)
def test_only_the_packages_that_the_spec_declares_count(before, now, default, kept_out):
    rejected = REJECTED.model_copy(update={"environment": before})
    assert is_kept_out(rejected, default=default, environment=now) == kept_out


def test_a_version_that_records_no_trainer_takes_it_from_its_job(tmp_path):
    assert "trainer" not in json.loads(next(STORED.glob("models/*/*.json")).read_bytes())
    jobs = LocalWorkspace(copytree(STORED, tmp_path / "home")).jobs
    versions = with_trainers(jobs, after_a_rollback_from(RELEASED))
    upgraded = REJECTED.model_copy(update={"code": "another release"})
    assert undoes_rollback(upgraded, versions).version == 2
    assert undoes_rollback(upgraded.model_copy(update={"trainer": "xgboost"}), versions) is None

    deleted = RELEASED.model_copy(update={"jobs": ("deleted-train-0-1",)})
    assert trainer_of(jobs, deleted) is None
    assert undoes_rollback(upgraded, with_trainers(jobs, after_a_rollback_from(deleted))).version == 2
