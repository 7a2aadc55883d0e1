import pytest
from sklearn.metrics import accuracy_score

from retrainer.core.monitoring.log_and_findings import current_log, prediction_log_of
from retrainer.core.spec.sections.monitor import Monitor
from retrainer.flows import monitor
from tests.project import customers

pytestmark = [pytest.mark.azure, pytest.mark.slow, pytest.mark.usefixtures("prefect_server")]


def test_labels_in_a_datastore_stay_there_and_an_old_log_is_removed(cloud, azure, cli, monkeypatch):
    def keyed(count, seed):
        return customers(count, seed).assign(customer_id=[f"c{seed}-{n}" for n in range(count)])

    cloud.write_data(keyed(300, 0))
    labels = "azureml://datastores/lake/paths/labels"
    cloud.write_script(monitor={"labels": labels, "key": "customer_id"}, promote={"metric": "accuracy"})
    cloud.run()
    (served := keyed(200, 1)).drop(columns="churn").to_csv(file := cloud.folder / "new.csv", index=False)
    assert cli("predict", file, "--spec", cloud.spec_file)[0] == 0
    azure.storage.put(azure.container("lake"), "labels/may.csv", served.to_csv(index=False).encode())

    azure.requests.clear()
    found = monitor(cloud.spec_file)
    assert found.score == pytest.approx(accuracy_score(served.churn == "yes", served.usage > 0))
    read = [request.path for _, request, _ in azure.requests if request.method == "GET"]
    assert (bool(read), [path for path in read if path.endswith(("may.csv", ".csv.gz"))]) == (True, [])

    store = cloud.workspace.store
    assert len(current_log(store, cloud.spec())["files"].stamps) == 1
    monkeypatch.setattr(Monitor, "retain_seconds", 0)
    assert current_log(store, cloud.spec()) == store.list(prediction_log_of(cloud.name)) == {}
