import json

import pandas as pd
import pytest
from azure.ai.ml import load_compute, load_environment, load_job

from tests.project import eventually, grid
from tests.records import dataset

pytestmark = pytest.mark.azure


def export(project, cli, *overrides, flags=()):
    sets = [word for change in overrides for word in ("--set", change)]
    return cli("export", project.folder / "out", "--spec", project.spec_file, "--json", *sets, *flags)


def test_the_sdk_loads_every_file_and_no_login_is_needed(project, cli):
    kinds = {
        "a": "randint, upper: 5",
        "b": "qloguniform, min_value: 0, max_value: 2, q: 1",
        "c": "normal, mu: 0, sigma: 1",
        "d": "choice, values: [true, null, 'no', 1.0, 0.5]",
    }
    space = ", ".join(f"{name}: {{type: {kind}}}" for name, kind in kinds.items())
    command = "run ${{inputs.data}} " + " ".join(f"${{{{inputs.{name}}}}}" for name in kinds)
    project.write_spec(
        train={"command": command, "inputs": dict.fromkeys(kinds, 1)},
        compute={"name": "cpu", "tier": "LowPriority"},
    )
    code, output, _ = export(project, cli, f"sweep.search_space={{{space}}}")
    out = project.folder / "out"
    names = ["compute.yml", "environment.yml", "sweep.yml", "train.yml"]
    assert (code, sorted(json.loads(output)["files"])) == (0, [str(out / name) for name in names])
    train, sweep = load_job(out / "train.yml"), load_job(out / "sweep.yml")
    assert (train.compute, train.limits.timeout, sweep.limits.max_total_trials) == ("cpu", 6 * 3600, 20)
    assert sweep.search_space["d"].values == ["True", "None", "no", "1.0", 0.5]
    assert load_compute(out / "compute.yml").tier == "low_priority"
    assert load_environment(out / "environment.yml").image == train.environment.image
    assert len(pd.read_csv(out / train.inputs["data"].path)) == dataset(project).train_rows


def test_an_exported_sweep_runs_with_the_sdk_alone(cloud, azure, cli):
    cloud.write_script("log('fit', threshold); save(output, 0)", sweep=grid(1, 2))
    assert export(cloud, cli)[0] == 0
    assert azure.requests == []
    job = load_job(cloud.folder / "out/sweep.yml")
    name = cloud.workspace.session.call("submit", lambda client: client.jobs.create_or_update(job)).name
    eventually(lambda: azure.jobs[name].ended)
    assert [azure.jobs[f"{name}_{n}"].metrics for n in (0, 1)] == [{"fit": 1}, {"fit": 2}]


def test_a_build_context_an_instance_and_data_in_azure_are_exported(project, cli):
    (project.folder / "docker").mkdir()
    (project.folder / "docker/Dockerfile").write_text("FROM base\n")
    changes = (
        "data.path=azureml:rows@latest",
        "environment.build.path=docker",
        "compute={name: box, type: computeinstance}",
    )
    assert "Set data.task" in export(project, cli, *changes)[2]
    code, _, errors = export(project, cli, *changes, "data.task=regression")
    out = project.folder / "out"
    assert (code, "nothing is held out" in errors) == (0, True)
    assert "--target=${{inputs.target}}" in load_job(out / "train.yml").command
    assert (load_environment(out / "environment.yml").path / "Dockerfile").exists()
    assert load_compute(out / "compute.yml").idle_time_before_shutdown_minutes == 60


def test_an_edited_file_is_replaced_only_by_force(project, cli):
    assert export(project, cli)[0] == export(project, cli)[0] == 0
    (file := project.folder / "out/train.yml").write_text("my edits")
    assert (export(project, cli)[0], file.read_text()) == (2, "my edits")
    assert export(project, cli, flags=["--force"])[0] == 0
    assert load_job(file).compute is None
