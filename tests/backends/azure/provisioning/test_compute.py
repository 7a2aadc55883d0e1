import json

import pytest

from retrainer.core.errors import RetrainerError, UsageError
from retrainer.core.jobs.attempts import submit_or_attach
from retrainer.core.lifecycle.plan import make_plan
from retrainer.core.records import Run
from tests.project import eventually, grid
from tests.records import request

pytestmark = pytest.mark.azure

GPU_SCRIPT = "train={command: 'run ${{inputs.data}}', device: gpu}"


def ensure(cloud, compute, *overrides):
    return cloud.workspace.resources.ensure_compute(cloud.spec(f"compute={compute}", *overrides))


def test_a_cluster_is_created_once_and_its_differences_are_reported_not_mended(cloud, azure):
    made = ensure(
        cloud,
        "{name: cpu, tier: LowPriority, max_instances: 4, idle_time_before_scale_down: 300}",
        "compute.size=Standard_DS3_v2",
        "tags.cost=ml",
    )
    stored = azure.computes["cpu"]
    sent = stored["properties"]["properties"]
    assert (sent["vmPriority"], stored["tags"], made.reused, made.price) == (
        "LowPriority",
        {"cost": "ml"},
        False,
        0.05,
    )
    assert sent["scaleSettings"] == {
        "minNodeCount": 0,
        "maxNodeCount": 4,
        "nodeIdleTimeBeforeScaleDown": "PT5M",
    }
    azure.requests.clear()
    assert (
        ensure(
            cloud, "{name: cpu, size: standard_ds3_v2, tier: spot, idle_time_before_scale_down: 300}"
        ).notes
        == ()
    )
    assert ensure(cloud, "azureml:cpu").max_jobs == 4
    found = ensure(cloud, "{name: cpu, size: Standard_DS4_v2, max_instances: 9}")
    assert "size is standard_ds3_v2, not Standard_DS4_v2; max_instances is 4, not 9" in found.notes[0]
    assert (found.size, azure.writes()) == ("STANDARD_DS3_V2", [])


def test_an_instance_gets_its_idle_time_and_schedules_in_any_spelling(cloud, azure):
    def instance(hour):
        schedule = f"{{action: stop, trigger: {{type: cron, expression: '0 {hour} * * *', time_zone: UTC}}}}"
        return (
            f"{{name: my-box, type: ComputeInstance, idle_time_before_shutdown: 30, schedules: [{schedule}]}}"
        )

    ensure(cloud, instance(18))
    sent = azure.computes["my-box"]["properties"]["properties"]
    (schedule,) = sent["schedules"]["computeStartStop"]
    assert (sent["idleTimeBeforeShutdown"], schedule["cron"]["expression"]) == ("PT30M", "0 18 * * *")
    assert ensure(cloud, instance(18)).notes == ()
    assert "its schedules differ" in ensure(cloud, instance(20)).notes[0]


def test_an_attached_target_is_used_by_name_and_never_created(cloud, azure):
    properties = {
        "computeType": "Kubernetes",
        "provisioningState": "Succeeded",
        "properties": {"namespace": "ml"},
    }
    azure.computes["k8s-prod"] = azure.resource("computes/k8s-prod", properties)
    with pytest.raises(UsageError, match="Did you mean 'k8s-prod'"):
        ensure(cloud, "{name: k8s-prd, type: kubernetes}")
    azure.no_nodes = True
    wanted = request(cloud, "compute=azureml:k8s-prod", GPU_SCRIPT, "train.resources.instance_type=big")
    job = azure.jobs[submit_or_attach(cloud.workspace.jobs, wanted, Run("test")).job.name]
    assert (job.compute, job.body["resources"]["instanceType"], wanted.parts["accelerator"]) == (
        "k8s-prod",
        "big",
        "gpu",
    )
    assert "put_compute" not in azure.writes()


def test_several_serverless_nodes_and_their_distribution_reach_azure(cloud, azure):
    azure.no_nodes = True
    more = (
        "train.resources={instance_type: Standard_NC4as_T4_v3, instance_count: 2}",
        "train.distribution={type: pytorch, process_count_per_instance: 1}",
    )
    wanted = request(cloud, GPU_SCRIPT, *more)
    body = azure.jobs[submit_or_attach(cloud.workspace.jobs, wanted, Run("test")).job.name].body
    assert (body["resources"]["instanceCount"], body["distribution"]["distributionType"]) == (2, "PyTorch")
    assert "computeId" not in body
    (environment,) = azure.assets["environments"]["retrainer-churn"].values()
    assert "cuda" in environment["properties"]["image"]


@pytest.mark.usefixtures("prefect_server")
@pytest.mark.parametrize("command", ["plan", "run"])
@pytest.mark.parametrize(
    ("changes", "code", "message"),
    [
        (["compute.size=Standard_NC6s_v3"], 2, "retired the size Standard_NC6s_v3"),
        (["compute.size=Standard_DS3_v2", GPU_SCRIPT], 2, "Standard_DS3_v2 has no GPU"),
        (["compute.size=Standard_NV12s_v3"], 2, "retired the size"),
        (["compute.size=Standard_NV8as_v4"], 2, "retired the size"),
        *(
            ([f"compute.size=Standard_{size}", GPU_SCRIPT], 2, "no GPU that runs CUDA")
            for size in ("ND96isr_MI300X_v5", "NV4ads_V710_v5", "NG8ads_V620_v1", "NP10s")
        ),
        ([GPU_SCRIPT], 2, "serverless has no GPU"),
        (["compute.size=Standard_ND96isr_H100_v5", "environment.image=a/cuda11.6-x"], 2, "needs 11.8"),
        (
            ["compute.size=Standard_NC24ads_A100_v4"],
            1,
            "needs 24 cores, but the standardNCADSA100v4Family quota",
        ),
        (["compute=azureml:absent"], 2, "no compute called 'absent'"),
        (["compute.identity={type: nonsense}"], 2, "accept the compute section"),
        (["environment=azureml:absent@latest"], 2, "no environment azureml:absent@latest"),
        (["azure.workspace_name=absent"], 2, "no workspace absent in resource group group"),
    ],
)
def test_preflight_refuses_before_anything_is_created(cloud, azure, cli, command, changes, code, message):
    sets = [word for change in changes for word in ("--set", change)]
    ended, _, errors = cli(command, "--spec", cloud.spec_file, *sets)
    assert (ended, message in errors, azure.writes()) == (code, True, []), errors


def test_an_unknown_size_and_a_role_that_cannot_see_quota_pass_with_a_note(cloud, azure):
    assert "sent unchecked" in ensure(cloud, "{name: isolated, size: Standard_E80ids_v4}").notes[0]
    assert "may have to wait" in ensure(cloud, "{name: wide, max_instances: 30}").notes[0]
    azure.inject(403, "list_sizes", times=9)
    assert "Reader on the subscription" in ensure(cloud, "{name: cpu}").notes[0]
    assert list(azure.computes) == ["isolated", "wide", "cpu"]


def test_a_creation_that_fails_late_says_why_and_nothing_is_deleted(cloud, azure):
    with pytest.raises(RetrainerError, match="too little quota to create the compute big"):
        ensure(cloud, "{name: big, min_instances: 30}")
    with pytest.raises(RetrainerError, match=r"(?s)state is failed.*never deletes"):
        ensure(cloud, "{name: big}")
    assert azure.writes() == ["put_compute"]


def test_plan_prices_the_worst_case_and_writes_nothing(cloud, azure, cli):
    cloud.write_script(
        sweep=grid(1, 2, 3, trial_timeout=1800), compute={"name": "cpu", "size": "Standard_DS4_v2"}
    )
    planned = make_plan(cloud.workspace, cloud.spec("train.limits.timeout=3600"))
    assert (planned.max_new_jobs, planned.max_node_hours, planned.max_cost, planned.currency) == (
        4,
        4.5,
        2.25,
        "USD",
    )
    assert [step.action for step in planned.steps] == ["create"] * 7
    over = (
        "--set",
        "train.limits.timeout=3600",
        "--set",
        "budget.max_node_hours=4",
        "--spec",
        cloud.spec_file,
    )
    assert "A run would not start" in cli("plan", *over)[1]
    code, _, errors = cli("run", *over)
    assert (code, "could use 6.5 node-hours" in errors, azure.writes()) == (2, True, [])
    assert not cloud.home.exists()


def test_compute_list_shows_state_nodes_and_queued_jobs(cloud, azure, cli):
    cloud.write_script("time.sleep(600)", compute={"name": "cpu", "max_instances": 2})
    submit_or_attach(cloud.workspace.jobs, request(cloud), Run("test"))
    eventually(lambda: next(iter(azure.jobs.values())).processes)
    azure.no_nodes = True
    for threshold in (1, 2):
        submit_or_attach(
            cloud.workspace.jobs, request(cloud, f"train.inputs.threshold={threshold}"), Run("test")
        )
    cluster, serverless = json.loads(cli("compute", "list", "--json", "--spec", cloud.spec_file)[1])
    shown = [cluster[key] for key in ("state", "nodes", "max_nodes", "running_jobs", "queued_jobs")]
    assert (shown, serverless["queued_jobs"]) == (["ready", 1, 2, 1, 2], 0)
    code, _, errors = cli("compute", "stop", "--spec", cloud.spec_file)
    assert (code, "only a compute instance" in errors) == (2, True)
