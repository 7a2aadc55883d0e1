import json
import re

import pytest

from retrainer.backends.azure.doctor.assumptions import PROBES
from retrainer.backends.azure.doctor.diagnostics import Permissions
from tests.project import ROOT
from tests.stand_in import access
from tests.stand_in.profiles import managed_network, new_subscription, no_storage_keys
from tests.stand_in.web import RefusalError

pytestmark = [pytest.mark.azure, pytest.mark.usefixtures("no_waiting")]

BOTH = "deploy={online: true, batch: true}"
HOSTS = ("pypi.org", "*.pythonhosted.org", "*.anaconda.org")


@pytest.fixture
def doctor(cloud, azure, cli):
    def examine(*overrides, smoke=False):
        words = [f"--set={each}" for each in overrides] + ["--smoke"] * smoke
        code, output, errors = cli("doctor", "--json", "--spec", cloud.spec_file, *words)
        found = json.loads(output)
        assert code == (0 if found["ok"] else 1)
        assert smoke or (azure.writes(), cloud.home.exists()) == ([], False)
        return found | {"errors": errors}

    return examine


def lines(found, status):
    return {
        each["name"]: f"{each['detail']} {each['remedy']}"
        for each in found["checks"]
        if each["status"] == status
    }


def without(role):
    return lambda azure: azure.roles.remove(role)


def keyless(*roles):
    def change(azure):
        no_storage_keys(azure)
        azure.roles = azure.roles - {access.BLOB_WRITER} | {*roles}

    return change


def test_a_sound_workspace_passes_every_check(doctor):
    found = doctor(BOTH)
    assert list(lines(found, "ok")) == [
        *("spec", "login", "roles", "storage", "job storage", "mlflow", "data", "compute"),
        *("network", "environment"),
        *("online endpoint", "batch endpoint", "prefect"),
    ], found


@pytest.mark.parametrize(
    ("change", "overrides", "causes"),
    [
        (without(access.SCIENTIST), [], {"roles": "lacks jobs/write.*Give it AzureML Data Scientist there"}),
        (
            without(access.OPERATOR),
            [BOTH],
            {"roles": "lacks computes/write.*Give it AzureML Compute Operator"},
        ),
        (
            keyless(),
            [],
            {"storage": access.BLOB_WRITER, "job storage": "no key in.*has no identity.*may not read"},
        ),
        (keyless(access.BLOB_READER), [], {"storage": f"may only read it.*{access.BLOB_WRITER}"}),
        (
            no_storage_keys,
            ["compute.name=cpu", "train.identity.type=managed"],
            {"job storage": "cpu has no managed identity.*NoIdentityOnCompute.*Remove train.identity"},
        ),
        (
            lambda azure: None,
            ["compute.size=Standard_NC24ads_A100_v4"],
            {"compute": "needs 24 cores.*is 0 cores. Ask for more quota"},
        ),
        (
            lambda azure: azure.cores.update(standardDDSv5Family=4),
            ["deploy.online.instance_type=Standard_D4ds_v5"],
            {"online endpoint": "holds 8 cores and a rollout 16.*Ask for more quota"},
        ),
        (
            new_subscription,
            ["compute.size=Standard_DS3_v2"],
            {"compute": "restricted size.*Use Standard_D4ds_v5"},
        ),
        (
            new_subscription,
            ["deploy.online.instance_type=Standard_DS3_v2"],
            {"online endpoint": "restricted size.*Use Standard_D4ds_v5"},
        ),
        (no_storage_keys, ["deploy.batch=true"], {"batch endpoint": "needs a user-assigned identity"}),
        (
            lambda azure: azure.keyless.add("lake"),
            ["deploy.batch={input: 'azureml://datastores/lake/paths/new/', output: scores}"],
            {"batch endpoint": "no key in 'lake'.*a managed identity"},
        ),
        (
            managed_network("pypi.org"),
            [],
            {"network": "reach files.pythonhosted.org, conda.anaconda.org.*FQDN"},
        ),
        (
            managed_network(*HOSTS, status="Inactive"),
            [BOTH],
            {"network": "az ml workspace provision-network"},
        ),
        (lambda azure: azure.cores.clear(), [], {"compute": "No size has quota.*Ask for more quota"}),
        (lambda azure: setattr(azure, "private_link", 502), [], {"login": "private link.*virtual network"}),
        (lambda azure: setattr(azure, "private_link", 401), [], {"login": "private link.*virtual network"}),
        (lambda azure: setattr(azure, "tokens_from", float("inf")), [], {"login": "az login"}),
        (lambda azure: azure.inject(403, "search_experiments", 9), [], {"mlflow": "may not reach MLflow"}),
        (lambda azure: None, ["data.path=azureml:absent@latest"], {"data": "no data asset"}),
    ],
)
def test_the_right_cause_is_named_and_no_other(doctor, azure, change, overrides, causes):
    change(azure)
    failed = lines(doctor(*overrides), "failed")
    assert list(failed) == list(causes), failed
    assert [name for name, cause in causes.items() if not re.search(cause, failed[name])] == [], failed


def test_keyless_storage_passes_and_says_whose_identity_jobs_use(doctor, azure):
    no_storage_keys(azure)
    assert "serverless has no identity, so jobs use your login" in lines(doctor(), "ok")["job storage"]
    found = doctor("compute={name: cpu, identity: {type: system_assigned}}")
    assert (found["ok"], "managed identity of cpu" in lines(found, "warning")["job storage"]) == (True, True)


def test_the_report_holds_no_secret_and_no_whole_account_id(cloud, azure, cli, monkeypatch):
    account = "12345678-aaaa-bbbb-cccc-1234567890ab"
    monkeypatch.setenv("AZURE_CLIENT_SECRET", "hunter2")
    said = (
        f"jo@example.com ({account}) sent hunter2 to https://me:pass@127.0.0.1/a?sig=SiGn with Bearer t0ken"
    )
    azure.inject(RefusalError(403, "AuthorizationFailed", said), "get_workspace", 9)
    code, output, errors = cli("doctor", "--spec", cloud.spec_file)
    assert (code, "12345678-****" in output, "Not ready: login." in output) == (1, True, True)
    assert [
        each for each in ("jo@", account, "hunter2", "pass@", "SiGn", "t0ken") if each in output + errors
    ] == []


def test_an_exception_holds_only_within_its_own_role():
    scientist, operator = (access.ROLES[each] for each in (access.SCIENTIST, access.OPERATOR))
    write = "Microsoft.MachineLearningServices/workspaces/computes/write"
    assert [Permissions(held).allow(write) for held in [(scientist,), (scientist, operator)]] == [False, True]


@pytest.mark.slow
def test_a_smoke_test_states_its_cost_tries_the_assumptions_and_cleans_up(doctor, azure, cli, cloud):
    new_subscription(azure)
    azure.lists_endpoint_sizes = False
    found = doctor("compute.name=cpu", smoke=True)
    assert {"smoke", "clean-up"} <= lines(found, "ok").keys(), found
    assert found["errors"].strip().startswith(f"The smoke test {found['smoke']['name']} runs on serverless")
    assert "At worst it takes 0.5 node-hours, or 0.15 USD" in found["errors"]
    others = {each["id"]: each["status"] for each in found["assumptions"] if each["status"] != "confirmed"}
    assert (others, len(found["assumptions"]), found["ok"]) == ({"C3": "refuted"}, len(PROBES), False)

    roots = {f"jobs/{name}" for name, job in azure.jobs.items() if job.parent is None}
    assets = {f"{kind}/{name}" for kind in ("data", "environments", "models") for name in azure.assets[kind]}
    assert (len(roots), azure.archived, azure.computes, cloud.home.exists()) == (3, roots | assets, {}, False)
    assert not any(azure.storage.names(azure.container(f"workspace{s}store")) for s in ("blob", "artifact"))
    assert cli("job", "list", "--spec", cloud.spec_file)[1] == "There are no jobs yet.\n"


def test_a_smoke_test_that_fails_still_cleans_up_and_none_starts_after_a_failed_check(doctor, azure):
    error = {"code": "UserError", "message": "Image build failed."}
    azure.doomed.append((error, "azureml-logs/20_image_build_log.txt", "No matching distribution\n"))
    assert "fix data first" in lines(doctor("data.path=absent.csv", smoke=True), "skipped")["smoke"]
    assert azure.writes() == []
    # The cluster does not exist yet, so the smoke test can use neither it nor its identity.
    own = ("compute={name: cpu, identity: {type: system_assigned}}", "train.identity.type=managed")
    found = doctor(*own, smoke=True)
    assert [job.body.get("identity") for job in azure.jobs.values()] == [None]
    assert re.search("Image build failed.*No matching distribution", lines(found, "failed")["smoke"])
    assert "clean-up" in lines(found, "ok")
    assert azure.storage.names(azure.container("workspaceartifactstore"))
    statuses = {each["id"]: each["status"] for each in found["assumptions"]}
    assert (statuses["J2"], statuses["C1"], statuses["M1"]) == ("confirmed", "refuted", "untested")
    assert not azure.storage.names(azure.container("workspaceblobstore"))


def test_after_ctrl_c_a_clean_up_goes_on_past_a_refusal_and_says_so(cloud, azure, cli, monkeypatch):
    def interrupt(*_):
        azure.inject(403, "list_jobs", 9)
        raise KeyboardInterrupt

    monkeypatch.setattr("retrainer.core.lifecycle.steps.retrain", interrupt)
    code, output, _ = cli("doctor", "--smoke", "--spec", cloud.spec_file)
    assert (code, bool(re.search("failed +clean-up +Some of .* is left", output))) == (130, True)
    assert not azure.storage.names(azure.container("workspaceblobstore"))


def test_the_page_of_assumptions_gives_each_its_evidence_and_marks_those_that_a_smoke_test_tries():
    page = (ROOT / "docs/azure-assumptions.md").read_text("utf-8")
    rows = re.findall(r"(?m)^\| ([A-Z]\d+)( ?\*?) \|[^|]+\| (\w+)", page)
    assert len(rows) == len({key for key, *_ in rows}) > 30
    assert {evidence for *_, evidence in rows} == {"Recording", "Docs", "Nothing"}
    assert [key for key, tried, _ in rows if tried] == list(PROBES)


def test_what_cannot_be_proved_to_stop_an_endpoint_is_a_warning_with_its_command(doctor, azure):
    managed_network(*HOSTS, builder=None)(azure)
    azure.unregistered.add("Microsoft.Cdn")
    found = doctor("deploy.online.identity.type=user_assigned")
    warned = lines(found, "warning")
    assert (found["ok"], list(warned)) == (True, ["network", "online endpoint"])
    assert "--image-build-compute" in warned["network"]
    assert re.search("--namespace Microsoft.Cdn\\. .*AcrPull", warned["online endpoint"])
