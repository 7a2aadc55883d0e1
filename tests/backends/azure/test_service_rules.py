"""What Azure asks for beside roles and quota."""

from dataclasses import replace

import pytest

from retrainer.backends.azure.assets import environments
from retrainer.backends.azure.assets.environment_definitions import EARLIER_GPU_IMAGES, definition_for
from retrainer.core.errors import RetrainerError
from retrainer.core.monitoring.log_and_findings import current_log, prediction_log_of
from retrainer.core.spec.sections.monitor import Monitor
from tests.endpoints import roll_out, train
from tests.stand_in.access import MONITOR
from tests.stand_in.profiles import no_storage_keys

pytestmark = pytest.mark.azure


@pytest.mark.usefixtures("prefect_server")
@pytest.mark.slow
def test_an_unregistered_provider_is_named_and_autoscale_rules_follow_each_rollout(cloud, azure):
    train(cloud, 0, online={"instance_count": 1})
    azure.unregistered.add("Microsoft.Cdn")
    with pytest.raises(RetrainerError, match=r"az provider register --wait --namespace Microsoft\.Cdn"):
        roll_out(cloud)
    azure.unregistered.clear()
    first = roll_out(cloud).online.deployment
    deployments = azure.endpoints["online"]["churn-online"].deployments

    def rules(deployment):
        rule = {"metricTrigger": {"metricResourceUri": deployments[deployment]["id"], "threshold": 70}}
        return {"targetResourceUri": deployments[deployment]["id"], "profiles": [{"rules": [rule]}]}

    azure.autoscale["mine"] = {"name": "mine", "location": "westeurope", "properties": rules(first)}
    deployments[first]["sku"]["capacity"] = 3
    with pytest.raises(RetrainerError, match=f"(?s)copy the autoscale rules.*still does.*{MONITOR}"):
        roll_out(cloud, "deploy.online.environment_variables.A=1")
    assert list(deployments) == [first]

    azure.roles.add(MONITOR)
    for value in (1, 2):
        latest = roll_out(cloud, f"deploy.online.environment_variables.A={value}").online.deployment
    _, (name, copy) = azure.autoscale.items()
    assert (copy["properties"], deployments[latest]["sku"]["capacity"]) == (rules(latest) | {"name": name}, 3)


def test_plan_refuses_a_batch_cluster_that_could_not_read_its_model(cloud, azure, cli):
    no_storage_keys(azure)
    cloud.write_spec(deploy={"batch": {"compute": {"identity": {"type": "system_assigned"}}}})
    code, _, errors = cli("plan", "--spec", cloud.spec_file)
    assert (code, "needs a user-assigned identity" in errors) == (2, True)


def test_a_gpu_environment_that_exists_keeps_its_image(cloud):
    cloud.write_spec(train={"trainer": "pytorch"}, compute={"size": "Standard_NC4as_T4_v3"})
    spec, workspace = cloud.spec(), cloud.workspace
    current = definition_for(spec, gpu=True)
    assert (workspace.resources.preview_environment(spec).version, "24.04" in current.image) == (
        current.version,
        True,
    )
    earlier = environments.ensure(workspace.session, spec, replace(current, image=EARLIER_GPU_IMAGES[0]))
    assert workspace.resources.ensure_environment(spec).version == earlier.version != current.version


def test_a_spec_can_name_the_environment_of_our_own_jobs(cloud, azure):
    cloud.write_spec(environment={"name": "approved"})
    approved = cloud.workspace.resources.ensure_environment(cloud.spec()).reference
    spec = cloud.spec("azure.environment=azureml:approved@latest")
    assert cloud.workspace.resources.reader_environment(spec).reference == approved
    assert list(azure.versions("environments")) == ["approved"]


def test_a_refused_delete_does_not_fail_monitoring(cloud, azure, monkeypatch, capfd):
    cloud.write_spec(monitor={"key": "visits"})
    store, resources, spec = cloud.workspace.store, cloud.workspace.resources, cloud.spec()
    (log := cloud.folder / "v1-20260101T000000-0a1b2c3d.csv.gz").write_bytes(b"rows")
    store.put(prediction_log_of(spec.name) / log.name, log)
    resources.labels(spec, cloud.data_file)
    azure.inject(403, "DELETE .*", 9)
    monkeypatch.setattr(Monitor, "retain_seconds", -60)

    assert current_log(store, spec) == {}
    cloud.data_file.write_text("visits,churn\n1,yes\n")

    assert len(resources.labels(spec, cloud.data_file).stamps) == 1
    assert list(store.list(prediction_log_of(spec.name))) == [log.name]
    assert "deleting is refused" in capfd.readouterr().err
