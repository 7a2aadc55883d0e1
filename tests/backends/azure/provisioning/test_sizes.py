"""Default sizes, and the quota of jobs and endpoints."""

import json

import pytest

from retrainer.backends.azure.provisioning.definition import intended_compute
from retrainer.backends.azure.provisioning.region import reserved_instances
from retrainer.backends.azure.provisioning.vm_sizes import is_restricted
from retrainer.core.errors import RetrainerError
from retrainer.core.lifecycle.plan import make_plan
from tests.endpoints import roll_out, train
from tests.stand_in.access import READER
from tests.stand_in.profiles import new_subscription

pytestmark = pytest.mark.azure


def ensure(cloud, compute):
    return cloud.workspace.resources.ensure_compute(cloud.spec(f"compute={compute}"))


@pytest.mark.parametrize(
    "compute", ["{max_instances: 2}", "{tier: spot}", "{name: cpu}", "{name: box, type: computeinstance}"]
)
def test_a_new_subscription_gets_a_current_size_and_keeps_it(cloud, azure, compute):
    new_subscription(azure)
    made = ensure(cloud, compute)
    assert azure.computes[made.name]["properties"]["properties"]["vmSize"] == "STANDARD_D4DS_V5"
    azure.cores["standardDSv2Family"] = 100
    again = ensure(cloud, compute)
    assert (again.name, again.reused, len(azure.computes)) == (made.name, True, 1)


def test_the_default_cluster_of_release_0_1_0_stays_in_use(cloud, azure):
    theirs = ensure(cloud, "{size: Standard_DS3_v2, max_instances: 2}")
    assert (
        theirs.name == intended_compute(cloud.spec("compute.max_instances=2")).name == "retrainer-c46d0574d"
    )
    azure.cores["standardDDSv5Family"] = 48
    found = ensure(cloud, "{max_instances: 2}")
    assert (found.name, found.size, found.notes, len(azure.computes)) == (
        theirs.name,
        "STANDARD_DS3_V2",
        (),
        1,
    )


def test_a_size_that_the_spec_names_never_gets_the_cluster_of_a_chosen_one(cloud, azure):
    azure.cores["standardDDSv5Family"] = 48
    chosen, named = (
        ensure(cloud, "{max_instances: 2}"),
        ensure(cloud, "{size: Standard_DS3_v2, max_instances: 2}"),
    )
    assert (chosen.size, named.size, named.reused) == ("Standard_D4ds_v5", "Standard_DS3_v2", False)
    assert ensure(cloud, "{max_instances: 2}").name == chosen.name


def test_a_restricted_size_is_told_from_a_lack_of_quota(cloud, azure):
    new_subscription(azure)
    with pytest.raises(RetrainerError, match=r"restricted size.*Use Standard_D4ds_v5"):
        ensure(cloud, "{size: Standard_DS4_v2}")
    (note,) = ensure(cloud, "{type: serverless, size: Standard_DS4_v2, tier: spot}").notes
    assert "restricted size" in note
    azure.cores["standardDDSv5Family"] = 0
    with pytest.raises(RetrainerError, match="Ask for more quota"):
        ensure(cloud, "{size: Standard_D4ds_v5}")
    with pytest.raises(RetrainerError, match="quota for a series from v5 on"):
        ensure(cloud, "{name: cpu}")
    assert not azure.computes


def test_the_restricted_series_are_d_e_and_f_before_v5():
    old = ["DS3_v2", "D4s_v3", "D4as_v4", "E8-2s_v3", "F4s_v2", "F8", "DS11_v2_Promo"]
    new = ["D4ds_v5", "E4s_v6", "F4as_v6", "FX4mds", "DC4s_v3", "NC4as_T4_v3"]
    assert [name for name in old + new if is_restricted(f"Standard_{name}")] == old


def test_a_deployment_holds_a_fifth_more_instances_unless_its_size_is_exempt():
    assert [reserved_instances("Standard_DS3_v2", count) for count in (1, 5, 10, 15)] == [2, 6, 12, 18]
    assert reserved_instances("Standard_NC24ads_A100_v4", 1) == 1


@pytest.mark.parametrize(
    ("cores", "action", "note"),
    [(32, "create", ""), (31, "create", "holds 16 cores and a rollout 32"), (15, "refuse", "is 15 cores")],
)
def test_plan_checks_and_states_the_quota_of_a_deployment_and_a_rollout(
    cloud, azure, cli, cores, action, note
):
    azure.cores["standardDDSv5Family"] = cores
    cloud.write_script(deploy={"online": {"instance_type": "Standard_D4ds_v5", "instance_count": 3}})
    planned = json.loads(cli("plan", "--json", "--spec", cloud.spec_file)[1])
    standing = planned["standing_cost"]
    assert (standing["quota_cores"], standing["rollout_quota_cores"]) == (16, 32)
    assert (planned["steps"][-1]["action"], [note in each for each in planned["notes"]]) == (
        action,
        [True] * bool(note),
    )
    assert "holds 16 cores of quota, and 32 in a rollout" in cli("plan", "--spec", cloud.spec_file)[1]


@pytest.mark.parametrize(
    ("old_cores", "says", "size"),
    [(100, True, "D4ds_v5"), (100, False, "DS3_v2"), (0, False, "D4ds_v5"), (8, False, "D4ds_v5")],
)
def test_an_endpoints_default_size_follows_what_the_region_says_of_endpoints(
    cloud, azure, old_cores, says, size
):
    azure.cores |= {"standardDSv2Family": old_cores, "standardDDSv5Family": 48}
    azure.lists_endpoint_sizes = says
    assert cloud.workspace.online.machine(cloud.spec("deploy.online=true")).size == f"Standard_{size}"


def test_without_reader_the_documented_size_is_sent_unchecked(cloud, azure):
    azure.roles.remove(READER)
    planned = make_plan(cloud.workspace, cloud.spec("deploy.online=true", "compute.name=cpu"))
    assert (planned.standing_cost.instance_type, planned.standing_cost.quota_cores) == (
        "Standard_DS3_v2",
        None,
    )
    assert "Reader on the subscription" in planned.notes[0]


@pytest.mark.slow
def test_a_serving_deployment_keeps_its_size_when_it_is_repaired(cloud, azure, cli, prefect_server):
    train(cloud, 1, online=True)
    roll_out(cloud)
    deployments = azure.endpoints["online"]["churn-online"].deployments
    (name,) = deployments
    deployments[name]["properties"]["provisioningState"] = "Failed"
    azure.cores["standardDDSv5Family"] = 48
    assert roll_out(cloud).online.changed
    assert deployments[name]["properties"]["instanceType"] == "Standard_DS3_v2"

    deployments[name]["properties"]["instanceType"] = "Standard_D4ds_v5"
    errors = cli("deploy", "--set=deploy.online={instance_type: Standard_DS3_v2}", "--spec", cloud.spec_file)[
        2
    ]
    assert f"{name} stays on Standard_D4ds_v5 until the next version" in errors
