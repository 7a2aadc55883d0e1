import pytest
from azure.ai.ml import Input, command
from azure.ai.ml.sweep import Choice, QUniform

from retrainer.backends.azure.submission.sdk_jobs import submission_from
from retrainer.core.errors import UsageError


def built(**inputs):
    return command(command="run ${{inputs.x}}", inputs=inputs, environment="sklearn@latest")


def test_values_defaults_and_paths_are_what_the_author_wrote(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    paths = {
        "here": Input(path="not-yet.csv"),
        "asset": Input(path="azureml:a:1"),
        "named": Input(path="a@latest"),
    }

    job = submission_from(built(x=Input(type="integer", default=3), flag=False, code="007", **paths)).job

    assert job.values == {"x": 3, "flag": False, "code": "007"}
    assert job.data == {"here": tmp_path / "not-yet.csv", "asset": "azureml:a:1", "named": "azureml:a@latest"}


@pytest.mark.parametrize("drawn", [Choice([1, 2]), QUniform(1, 5, 1)])
def test_a_distribution_with_no_sweep_is_refused(drawn):
    with pytest.raises(UsageError, match=r"Call \.sweep"):
        submission_from(built(x=1)(x=drawn))
