"""Job files and Azure's sweeps, through the real SDK."""

import shutil
from pathlib import Path

import pytest
import yaml
from azure.ai.ml import Input, load_compute, load_job

from retrainer.backends.azure.assets.environment_definitions import definition_for
from retrainer.backends.azure.assets.mlflow_versions import loses_models
from retrainer.backends.azure.documents import as_yaml
from retrainer.backends.azure.provisioning.definition import compute_document
from retrainer.core.code.dependencies import packages_for
from retrainer.core.spec.job_files.loading import load_job_file
from tests.job_files import submitted, write_job, write_sweep
from tests.records import request

pytestmark = pytest.mark.azure


@pytest.fixture
def examples(shared_data, tmp_path):
    """Microsoft's files, with the code folders that the SDK's loader insists on."""
    folder = shutil.copytree(shared_data.parent / "azure-yaml", tmp_path / "examples")
    for parent in {path.parent for path in folder.rglob("*.yml")}:
        parent.chmod(0o755)
        (parent / "src").mkdir()
    return folder


def as_in_sdk(reference):
    return reference if reference.startswith("azureml://") else reference.removeprefix("azureml:")


def fields_of(thing):
    return {key: value for key, value in vars(thing).items() if value is not None} if thing else {}


def test_our_loader_and_the_sdks_agree_on_microsofts_jobs(examples):
    files = sorted(examples.glob("jobs/**/*.yml"))
    assert len(files) >= 9
    for file in files:
        ours, theirs = load_job_file(file), load_job(file)
        assert ours.type == theirs.type
        if (job := ours.job) is None:
            continue
        runs, environment = theirs.trial if job.sweep else theirs, job.runs.environment
        assert (job.script, job.runs.code) == (runs.command, runs.code and Path(file.parent, runs.code))
        named = environment.reference and as_in_sdk(environment.reference)
        assert (named or environment.image) == getattr(runs.environment, "image", runs.environment)
        inputs = {name: getattr(each, "_data", each) for name, each in (theirs.inputs or {}).items()}
        assert job.values | {
            name: (job.inputs[name].type, as_in_sdk(path)) for name, path in job.data.items()
        } == {
            name: (each.type, each.path) if isinstance(each, Input) else each for name, each in inputs.items()
        }
        assert set(job.outputs) == set(theirs.outputs or ())
        assert (job.compute, job.display_name, job.experiment_name) == (
            theirs.compute and f"azureml:{theirs.compute}",
            theirs.display_name,
            theirs.experiment_name,
        )
        assert (job.runs.distribution or {}) == fields_of(runs.distribution)
        assert job.machines.instance_count == (runs.resources.instance_count if runs.resources else 1)
        if sweep := job.sweep:
            assert sweep.sampling_algorithm.type == theirs.sampling_algorithm
            assert sweep.objective.model_dump() == fields_of(theirs.objective)
            assert sweep.limits.model_dump() == {
                key: getattr(theirs.limits, key) for key in sweep.limits.model_dump()
            }
            assert {
                name: each.model_dump(mode="json", exclude_none=True)
                for name, each in sweep.search_space.items()
            } == {name: fields_of(each) for name, each in theirs.search_space.items()}


def test_our_loader_and_the_sdks_agree_on_microsofts_compute(examples, project):
    files = sorted(examples.glob("resources/compute/*.yml"))
    assert len(files) >= 4
    for file in files:
        project.write_spec(workspace="azure", compute=f"file:{file}")
        (sent := project.folder / "sent.yml").write_text(as_yaml(compute_document(project.spec())))
        ours, theirs = (load_compute(each)._to_dict() for each in (sent, file))
        assert {key: ours[key] for key in theirs} == theirs


def test_a_sweep_file_is_sent_as_written_and_its_best_trial_needs_no_model(cloud, azure, cli):
    policy = {"type": "truncation_selection", "truncation_percentage": 20}
    file = write_sweep(
        cloud, "log('accuracy', x)", [1, 3, 2], early_termination=policy, experiment_name="mine"
    )
    (cloud.folder / "src/.env").write_text("SECRET=1")
    code, result, errors = submitted(cli, cloud, file)
    assert (code, [trial["best"] for trial in result["trials"]]) == (0, [False, True, False])
    body = azure.jobs[result["name"]].body
    assert (body["trial"]["command"], body["experimentName"]) == (
        "python main.py ${{search_space.x}}",
        "mine",
    )
    assert body["earlyTermination"] == {
        "policyType": "TruncationSelection",
        "truncationPercentage": 20,
        "evaluationInterval": 1,
        "delayEvaluation": 0,
    }
    assert "policy cannot act" in errors
    (uploaded,) = (each for versions in azure.assets["codes"].values() for each in versions.values())
    assert [
        Path(name).name for name in azure.storage.names(*azure.locate(uploaded["properties"]["codeUri"]))
    ] == ["main.py"]


STEP = {
    "command": "echo hi",
    "environment": "azureml://registries/azureml/environments/sklearn-1.5/versions/31",
}
TABLE = {"type": "mltable", "path": "azureml://datastores/workspaceblobstore/paths/table/"}
SPARK = {
    f"spark.{part}.{what}": size
    for part in ("driver", "executor")
    for what, size in (("cores", 1), ("memory", "2g"))
}


@pytest.mark.parametrize(
    ("fields", "sent"),
    [
        (
            {"type": "pipeline", "settings": {"default_compute": "azureml:serverless"}, "jobs": {"a": STEP}},
            "Pipeline",
        ),
        (
            {
                "type": "spark",
                "code": "src",
                "entry": {"file": "main.py"},
                "conf": SPARK | {"spark.executor.instances": 2},
                "resources": {"instance_type": "standard_e4s_v3", "runtime_version": "3.4"},
            },
            "Spark",
        ),
        (
            {"type": "automl", "task": "classification", "target_column_name": "y", "training_data": TABLE},
            "AutoML",
        ),
    ],
    ids=["pipeline", "spark", "automl"],
)
def test_other_types_pass_through_and_run_again_when_asked_again(cloud, azure, cli, fields, sent):
    file = write_job(cloud, "", **fields)
    for _ in range(2):
        code, result, errors = submitted(cli, cloud, file)
        assert code == 0, errors
        assert (result["status"], azure.jobs[result["name"]].body["jobType"]) == ("completed", sent)
    assert len(cloud.workspace.jobs.list()) == 2


def test_a_file_that_the_sdk_refuses_writes_nothing(cloud, azure, cli):
    code, result, _ = submitted(cli, cloud, write_job(cloud, type="spark", entri={}))
    assert (code, "entri" in result["error"], azure.writes()) == (2, True, [])


@pytest.mark.parametrize(
    ("sampling", "sent"),
    [
        ({"rule": "sobol", "seed": 7}, {"samplingAlgorithmType": "Random", "rule": "sobol", "seed": 7}),
        ("bayesian", {"samplingAlgorithmType": "Bayesian"}),
    ],
)
def test_a_specs_sampling_and_policy_reach_azure(cloud, azure, sampling, sent):
    policy = (
        None if sampling == "bayesian" else {"type": "bandit", "slack_factor": 0.1, "delay_evaluation": 5}
    )
    space = {"max_depth": {"type": "quniform", "min_value": 2, "max_value": 9, "q": 1}}
    cloud.write_spec(
        sweep={"sampling_algorithm": sampling, "search_space": space, "early_termination": policy}
    )
    azure.no_nodes = True
    cloud.workspace.jobs.create("job", request(cloud))
    body = azure.jobs["job"].body
    assert body["samplingAlgorithm"] == sent
    if policy:
        wanted = {"policyType": "Bandit", "slackFactor": 0.1, "evaluationInterval": 1, "delayEvaluation": 5}
        assert wanted.items() <= body["earlyTermination"].items()


@pytest.mark.parametrize(
    ("declared", "capped", "lost"),
    [
        ("mlflow", True, False),
        ("mlflow>=2", True, False),
        ("mlflow==2.16.0", False, False),
        ("mlflow==3.1.0", False, True),
    ],
)
def test_a_script_that_autologs_gets_an_mlflow_whose_models_azure_keeps(project, cli, declared, capped, lost):
    project.write_script(
        "mlflow.sklearn.autolog()", workspace="azure", environment={"pip_requirements": [declared]}
    )
    assert ("mlflow<=2.22.5" in definition_for(project.spec(), gpu=False).packages.support) == capped
    assert loses_models(packages_for(project.spec())) == lost
    (project.folder / "conda.yml").write_text(yaml.safe_dump({"dependencies": [{"pip": [declared]}]}))
    file = write_job(
        project, code="src", command="true", environment={"image": "a", "conda_file": "conda.yml"}
    )
    assert bool(submitted(cli, project, file, "--dry-run")[1]["notes"]) == (capped or lost)
