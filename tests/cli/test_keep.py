import csv
import io
import json

import pytest

from tests.endpoints import BODY, Client
from tests.project import customers

pytestmark = pytest.mark.usefixtures("prefect_server", "warm_jobs")

IDS = ["007", "1.50", "=1+1", "NA", "", 'a "b"; c', "31/01/2025", "12345678901234567890"]


def test_kept_columns_come_out_as_they_went_in_and_an_endpoint_repeats_the_index(project, cli):
    project.write_script(deploy={"online": True})
    project.run()
    rows, file = (
        customers(len(IDS)).assign(**{"Booking ID": IDS, "prediction": 1}),
        project.folder / "new.csv",
    )
    rows.to_csv(file, sep=";", index=False, encoding="utf-16")

    def predict(*flags):
        return cli("predict", file, "--spec", project.spec_file, *flags)

    header, *lines = csv.reader(io.StringIO(predict("--keep", "booking id", "--keep=plan")[1]))
    assert header == ["Booking ID", "plan", "prediction"]
    assert [line[0] for line in lines] == [each.replace("=", "'=") for each in IDS]
    assert [line[1:] for line in lines] == [
        [plan, "yes" if usage > 0 else "no"] for plan, usage in zip(rows.plan, rows.usage, strict=True)
    ]
    assert [each["Booking ID"] for each in json.loads(predict("--keep=Booking ID", "--json")[1])] == IDS
    for name, said in (("Booking IP", "Did you mean 'Booking ID'"), ("prediction", "of their own")):
        code, _, errors = predict("--keep", name)
        assert (code, said in errors) == (2, True)

    client, asked = Client(project, cli), {"params": {"index": True}}
    assert (client.answer(), client.post(BODY | asked).json()) == (
        ["yes"],
        [{"index": 7, "prediction": "yes"}],
    )
    assert client.post({"dataframe_records": [{"usage": 1}]} | asked).status_code == 400


@pytest.mark.azure
@pytest.mark.slow
def test_for_data_in_azure_the_deployment_copies_them(cloud, azure, cli):
    cloud.write_script(deploy={"batch": {"keep": ["ticket"]}})
    cloud.run()
    rows = customers(len(IDS)).assign(ticket=IDS)
    azure.storage.put(azure.container("lake"), "new/a.csv", rows.to_csv(index=False).encode())
    words = (
        "predict",
        "azureml://datastores/lake/paths/new/",
        "--batch",
        "--json",
        "--spec",
        cloud.spec_file,
    )
    assert [each["ticket"] for each in json.loads(cli(*words)[1])] == IDS
    assert "Add it to deploy.batch.keep" in cli(*words, "--keep=plan")[2]
