"""Frameworks, GPUs, several nodes and preemption, through the real SDK."""

import re

import pytest
import yaml
from azure.ai.ml import load_job

from retrainer.backends.azure.assets import environment_definitions
from retrainer.core.errors import JobError, UsageError
from retrainer.core.jobs.attempts import submit_or_attach
from retrainer.core.lifecycle.plan import make_plan
from retrainer.core.records import Run
from tests.records import request
from tests.trainers import ITERATIVE, need_framework, without_gpu

pytestmark = pytest.mark.azure

T4 = "Standard_NC4as_T4_v3"
SPOT = {"name": "spot", "size": "Standard_DS3_v2", "tier": "low_priority", "max_instances": 2}
PREEMPTED = ({"code": "UserError", "message": "PreemptionError"}, "user_logs/std_log.txt", "")


def environment_of(azure, job):
    name, _, version = job.body["environmentId"].split("/")[-3:]
    sent = azure.assets["environments"][name][version]["properties"]
    return sent["image"], yaml.safe_load(sent["condaFile"])["dependencies"][-1]["pip"]


@without_gpu
@pytest.mark.usefixtures("prefect_server")
def test_a_gpu_cluster_gets_cuda_and_ddp_and_a_node_with_no_gpu_fails_clearly(cloud, azure):
    need_framework("pytorch")
    train = {"trainer": "pytorch", "resources": {"instance_count": 2}}
    cloud.write_spec(train=train, compute={"name": "gpus", "size": T4, "max_instances": 2})
    with pytest.raises(JobError, match=r"failed\. The job was to train on a GPU, but has no usable one"):
        cloud.run()
    (job,) = azure.jobs.values()
    image, pip = environment_of(azure, job)
    assert (image, "torch==2.10.0" in pip) == (environment_definitions.GPU_IMAGE, True)
    assert azure.computes[job.compute]["properties"]["properties"]["vmSize"].lower() == T4.lower()
    assert job.body["distribution"] == {"distributionType": "PyTorch", "processCountPerInstance": 1}
    assert (job.body["resources"]["instanceCount"], cloud.versions()) == (2, [])
    on_cpu = request(cloud, "train.device=cpu")
    assert (on_cpu.settings["device"], on_cpu.parts["accelerator"]) == ("cpu", "cpu")


@pytest.mark.usefixtures("prefect_server")
@pytest.mark.soak
def test_a_preempted_job_of_two_nodes_resumes_on_dedicated_ones(cloud, azure):
    need_framework("pytorch")
    train = {
        "trainer": "pytorch",
        "inputs": {"epochs": 80, "patience": 0},
        "resources": {"instance_count": 2},
    }
    cloud.write_spec(train=train | {"fallback": {"after_preemptions": 1}}, compute=SPOT)
    azure.preempts = lambda job, folder: job.compute and any(folder.glob("outputs/checkpoints/*/*.npz"))
    result = cloud.run()
    lost, resumed, scoring = azure.jobs.values()
    assert (result.outcome, result.challenger > 0.9) == ("promoted", True)
    assert [job.compute for job in (lost, resumed, scoring)] == ["spot", "", "spot"]
    assert (resumed.body["resources"]["instanceType"], "queueSettings" in resumed.body) == (
        SPOT["size"],
        False,
    )
    assert "distribution" not in scoring.body
    log = cloud.workspace.jobs.logs(resumed.name)[0]
    assert 0 < int(re.search(r"Resuming from the checkpoint of epoch (\d+)", log)[1]) < 80
    assert result.jobs[0].usage["peak_memory_mb"] > 50


def test_a_job_stays_on_spot_until_its_count_and_then_takes_the_named_target(cloud, azure):
    fallback = {"after_preemptions": 2, "compute": {"name": "steady", "size": "Standard_DS4_v2"}}
    train = {"command": "true ${{inputs.data}}", "queue_settings": {"job_tier": "spot"}, "fallback": fallback}
    cloud.write_spec(train=train | {"resources": {"instance_type": "Standard_DS3_v2"}})
    plan = make_plan(cloud.workspace, cloud.spec())
    assert (plan.max_cost, azure.computes) == (plan.max_node_hours * 0.5, {})
    azure.doomed += [PREEMPTED] * 2
    asked = request(cloud)
    for _ in range(3):
        work = submit_or_attach(cloud.workspace.jobs, asked, Run("one"))
        azure.jobs[work.job.name].thread.join()
    places = [(job.compute, job.body.get("queueSettings", {}).get("jobTier")) for job in azure.jobs.values()]
    assert places == [("", "Spot"), ("", "Spot"), ("steady", None)]
    assert work.compute.price == 0.5


@pytest.mark.parametrize(
    ("compute", "message"),
    [
        (SPOT | {"name": "other"}, "which is spot too"),
        ({"name": "other", "size": T4}, "only one has a GPU"),
        ({"name": "a"}, r"train\.fallback\.compute\.name"),
        ("azureml:missing", "missing"),
    ],
)
def test_a_fallback_that_cannot_serve_is_refused_before_anything_is_created(cloud, azure, compute, message):
    cloud.write_spec(train={"trainer": "xgboost", "fallback": {"compute": compute}}, compute=SPOT)
    with pytest.raises(UsageError, match=message):
        cloud.workspace.resources.ensure_compute(cloud.spec())
    assert azure.writes() == []


@pytest.mark.parametrize(
    ("distribution", "sent"),
    [
        (
            {"type": "mpi", "process_count_per_instance": 4},
            {"distributionType": "Mpi", "processCountPerInstance": 4},
        ),
        (
            {"type": "tensorflow", "worker_count": 2, "parameter_server_count": 1},
            {"distributionType": "TensorFlow", "workerCount": 2, "parameterServerCount": 1},
        ),
        (
            {"type": "pytorch", "process_count_per_instance": 8},
            {"distributionType": "PyTorch", "processCountPerInstance": 8},
        ),
    ],
)
def test_a_scripts_own_distribution_and_deepspeed_command_pass_through(cloud, azure, distribution, sent):
    command = "deepspeed train.py --deepspeed --deepspeed_config ds.json"
    cloud.write_spec(
        train={"command": command, "distribution": distribution, "resources": {"instance_count": 2}}
    )
    azure.no_nodes = True
    cloud.workspace.jobs.create("job", request(cloud))
    assert (azure.jobs["job"].body["command"], azure.jobs["job"].body["distribution"]) == (command, sent)


@pytest.mark.parametrize(
    ("trainer", "size", "wanted"),
    [
        ("xgboost", "Standard_DS3_v2", "xgboost-cpu==3.2.0"),
        ("xgboost", T4, "xgboost==3.2.0"),
        ("tensorflow", "Standard_DS3_v2", "tensorflow-cpu==2.22.0"),
        ("tensorflow", T4, "tensorflow[and-cuda]==2.22.0"),
    ],
)
def test_the_size_picks_the_frameworks_build_and_the_sdk_loads_the_export(cloud, cli, trainer, size, wanted):
    sweep = {"search_space": {"learning_rate": {"type": "loguniform", "min_value": -7, "max_value": -3}}}
    cloud.write_spec(train={"trainer": trainer, "resources": {"instance_type": size}}, sweep=sweep)
    assert cli("export", cloud.folder / "out", "--spec", cloud.spec_file)[0] == 0
    environment = yaml.safe_load((cloud.folder / "out/environment.yml").read_text())
    assert wanted in environment["conda_file"]["dependencies"][-1]["pip"]
    for name in ("train.yml", "sweep.yml"):
        job = load_job(cloud.folder / "out" / name)
        assert job.outputs["checkpoints"].mode == "rw_mount"


@pytest.mark.soak
@pytest.mark.timeout(1800)
@pytest.mark.usefixtures("prefect_server")
@pytest.mark.parametrize("trainer", ITERATIVE)
def test_each_trainer_sweeps_in_its_pinned_packages(cloud, azure, trainer):
    azure.builds_environments = True
    rates = {"learning_rate": {"type": "choice", "values": [0.01, 0.02]}}
    cloud.write_spec(train={"trainer": trainer}, sweep={"sampling_algorithm": "grid", "search_space": rates})
    result = cloud.run()
    assert (result.outcome, [trial.status for trial in result.trials]) == ("promoted", ["completed"] * 2)
