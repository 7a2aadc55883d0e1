"""No credential made here is ever asked for a token."""

import json

import pytest

from retrainer.backends.azure.client.login import FACTORY_VARIABLE, credential_for, login_for
from retrainer.core.errors import UsageError
from retrainer.core.workspace.state_folder import connection_for

pytestmark = pytest.mark.azure

WHERE = "azure={subscription_id: s, resource_group: g, workspace_name: w}"


def login(project, *overrides, **block):
    return login_for(connection_for(project.spec("workspace=azure", *overrides)), block)


def test_the_spec_comes_before_the_block_the_environment_and_config_json(project, monkeypatch):
    config = {"subscription_id": "config", "resource_group": "config", "workspace_name": "config"}
    (project.folder.parent / ".azureml").mkdir()
    (project.folder.parent / ".azureml/config.json").write_text(json.dumps(config), encoding="utf-8-sig")
    (project.folder / "config.json").write_text('{"of": "another program"}')
    assert login(project).workspace_name == "config"
    monkeypatch.setenv("AZUREML_WORKSPACE_NAME", "variable")
    assert (login(project).workspace_name, login(project).resource_group) == ("variable", "config")
    assert login(project, workspace_name="block").workspace_name == "block"
    assert login(project, "azure.workspace_name=spec", workspace_name="block").workspace_name == "spec"


def test_missing_or_damaged_coordinates_are_named(project, cli):
    code, _, errors = cli(
        "run", "--spec", project.spec_file, "--workspace", "azure", "--set", "azure.resource_group=g"
    )
    assert (code, "subscription_id, workspace_name" in errors, project.home.exists()) == (2, True, False)
    with pytest.raises(UsageError, match="workspace_name is not a valid name"):
        login(project, WHERE, "azure.workspace_name=a/../b")
    (project.folder / "config.json").write_text('{"workspace_name": "w",')
    with pytest.raises(UsageError, match="not valid JSON"):
        login(project)


@pytest.mark.parametrize(
    ("changes", "block", "kind"),
    [
        ([], {}, "DefaultAzureCredential"),
        (["azure.credential=managed_identity", "azure.client_id=c"], {}, "ManagedIdentityCredential"),
        ([], {"tenant_id": "t", "client_id": "c", "client_secret": "hunter2"}, "ClientSecretCredential"),
    ],
)
def test_the_kind_of_credential_follows_the_settings(project, monkeypatch, changes, block, kind):
    monkeypatch.delenv(FACTORY_VARIABLE)
    found = login(project, WHERE, *changes, **block)
    assert (type(credential_for(found)).__name__, "hunter2" in repr(found)) == (kind, False)


@pytest.mark.parametrize(
    ("variables", "host"),
    [
        ({}, "login.microsoftonline.com"),
        ({"AZUREML_CURRENT_CLOUD": "AzureUSGovernment"}, "login.microsoftonline.us"),
        ({"AZUREML_CURRENT_CLOUD": "AzureChinaCloud"}, "login.chinacloudapi.cn"),
        ({"AZURE_AUTHORITY_HOST": "https://127.0.0.1"}, "127.0.0.1"),
    ],
)
@pytest.mark.parametrize(
    "kind", ["ClientSecretCredential", "CertificateCredential", "DefaultAzureCredential"]
)
def test_a_login_goes_to_the_authority_of_its_cloud(project, monkeypatch, variables, host, kind):
    monkeypatch.delenv(FACTORY_VARIABLE)
    monkeypatch.setattr(f"azure.identity.{kind}", lambda *_, authority=None, **__: authority)
    base = {"AZUREML_CURRENT_CLOUD": "AzureCloud", "AZURE_CLIENT_CERTIFICATE_PATH": "key.pem"}
    for name, value in (base | variables).items():
        monkeypatch.setenv(name, value)
    block = {
        "ClientSecretCredential": {"client_secret": "hunter2"},
        "CertificateCredential": {"credential": "service_principal"},
    }.get(kind, {})
    assert credential_for(login(project, WHERE, tenant_id="t", client_id="c", **block)) == f"https://{host}"


def test_a_service_principal_without_its_secret_is_refused(project, monkeypatch):
    monkeypatch.delenv(FACTORY_VARIABLE)
    with pytest.raises(UsageError, match="AZURE_CLIENT_SECRET"):
        credential_for(login(project, WHERE, "azure.credential=service_principal"))
