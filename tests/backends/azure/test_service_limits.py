"""What Azure fixes or limits: an asset's type, a build context, tags, timeouts and a search space."""

import json

import pytest

from retrainer.backends.azure.export import export
from retrainer.core.jobs.attempts import submit_or_attach
from retrainer.core.jobs.polling import wait_for_job
from retrainer.core.lifecycle.plan import make_plan
from retrainer.core.records import Run
from retrainer.programs.training.catalog.candidates import unpack_inputs
from tests.project import customers
from tests.records import dataset, request

pytestmark = pytest.mark.azure

DAY = 86_400


@pytest.mark.parametrize("target", ["churn", "null"])
def test_data_may_go_from_a_file_to_a_folder_and_back(cloud, azure, target):
    cloud.write_script()
    (cloud.folder / "parts").mkdir()
    customers(seed=1).to_csv(cloud.folder / "parts/a.csv", index=False)
    customers(seed=2).to_csv(cloud.folder / "later.csv", index=False)
    paths = ["data.csv", "parts", "later.csv", "parts"]
    found = [dataset(cloud, f"data.path={path}", f"data.target={target}") for path in paths]
    names = [each.source.split(":")[1].removeprefix("retrainer-churn-") for each in found]
    assert (names, found[3].reused) == (["data", "data-folder", "data", "data-folder"], True)


@pytest.mark.parametrize(
    ("changes", "note"),
    [
        ([], None),
        ([f"tags.{'k' * 100}=v", f"train.limits.timeout={21 * DAY}"], None),
        ([f"tags.{'k' * 101}=v"], "key of 100 characters"),
        ([f"train.limits.timeout={22 * DAY}"], "after 21 days"),
        ([f"train.limits.timeout={8 * DAY}", "compute.tier=spot"], "on a spot node after 7 days"),
        (["environment.build.path=many"], "101 files"),
        (["environment.build.path=large"], "2.0 MB"),
        (["deploy.online.request_settings.request_timeout_ms=180001"], "at most 180,000"),
    ],
)
def test_plan_names_each_limit_that_the_spec_exceeds(cloud, azure, changes, note):
    for name, sizes in {"many": [1] * 100, "large": [2**21]}.items():
        (folder := cloud.folder / name).mkdir()
        (folder / "Dockerfile").write_text("FROM base\n")
        for number, size in enumerate(sizes):
            (folder / str(number)).write_bytes(b"x" * size)
    notes = make_plan(cloud.workspace, cloud.spec(*changes)).notes
    about_limits = [each for each in notes if not each.startswith("A job that loses its spot node")]
    assert [note in each for each in about_limits] == [True] * bool(note), notes


def test_a_job_file_is_held_to_the_same_limits(project, cli):
    job = {
        "command": "echo",
        "environment": {"image": "python"},
        "limits": {"timeout": 8 * DAY},
        "queue_settings": {"job_tier": "Spot"},
        "tags": {"k" * 101: "v"},
    }
    (file := project.folder / "job.yml").write_text(json.dumps(job))
    said = "".join(cli("job", "submit", "-f", file, "--dry-run", "--workspace", "azure")[1:])
    assert ("key of 100 characters" in said, "after 7 days" in said) == (True, True), said


def test_a_hundred_candidates_are_sent_by_short_names(cloud, azure):
    azure.no_nodes = True
    wanted = request(cloud, "sweep={search_space: auto, limits: {max_total_trials: 100}}")
    job = azure.jobs[submit_or_attach(cloud.workspace.jobs, wanted, Run("test")).job.name]
    assert len(job.tags["_aml_system_generator_config"]) < 1000 < len(str(wanted.sweep.search_space))


def test_a_trial_trains_with_the_inputs_that_its_name_stands_for(cloud, azure, tmp_path):
    auto = "sweep={search_space: auto, limits: {max_total_trials: 2}}"
    jobs, wanted = cloud.workspace.jobs, request(cloud, auto)
    trials = wait_for_job(jobs, submit_or_attach(jobs, wanted, Run("test"))).job.trials
    words = wanted.sweep.search_space["candidate"].values
    assert [trial.inputs for trial in trials] == [unpack_inputs(word) for word in words]
    for trial in trials:
        assert azure.jobs[trial.name].params.items() >= {k: str(v) for k, v in trial.inputs.items()}.items()
    sweep = export(cloud.spec(auto), out := tmp_path / "out", replace=False).documents["sweep.yml"]
    table = json.loads((out / sweep["inputs"]["candidates"]["path"]).read_text())
    assert tuple(table[name] for name in sweep["search_space"]["candidate"]["values"]) == words
