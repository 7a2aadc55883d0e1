import gc
import os
import runpy
import shutil
import signal
import subprocess
import sys
import tempfile
import uuid
from functools import partial
from pathlib import Path

import pytest

# Before Prefect and MLflow are imported: nothing of the developer's own set-up may be used.
for name in [name for name in os.environ if name.startswith(("PREFECT_", "MLFLOW_"))]:
    del os.environ[name]
for name in ("RETRAINER_HOME", "PYTHONDONTWRITEBYTECODE"):
    os.environ.pop(name, None)
sys.dont_write_bytecode = False
# A shell makes its background jobs ignore Ctrl-C, and the commands that tests start would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Set by `make test-live`: the contract suite runs on the user's own Azure workspace.
LIVE = bool(os.environ.get("RETRAINER_TEST_LIVE"))
SCRATCH = Path(tempfile.mkdtemp(prefix="retrainer-tests-"))
GUARD = Path(__file__).parent / "guard"
GUARD_LOG = SCRATCH / "outside.log"
# The tests that need one of these fixtures share a worker. The first that applies counts.
LANES = {"team": "serve", "azure": "azure", "stand_in": "azure", "prefect_server": "prefect"}
# A test that needs one of these starts a server, a job or a framework, so `make test-fast` leaves it out.
INTEGRATION = {
    *LANES,
    "anywhere",
    "warm_variables",
    "chronos_model",
    "train",
    "shared_data",
    "release_source",
    "warehouse",
    "image_model",
}
os.environ.update(
    DO_NOT_TRACK="1",
    MLFLOW_DISABLE_TELEMETRY="true",
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
    PREFECT_HOME=str(SCRATCH / "prefect"),
    PREFECT_SERVER_EPHEMERAL_ENABLED="false",
    PREFECT_SERVER_SERVICES_EVENT_PERSISTER_FLUSH_INTERVAL="0.5",
    PYTHONPATH=str(GUARD),
    RETRAINER_TEST_GUARD_LOG=str(GUARD_LOG),
    RETRAINER_MAX_JOBS="2",
    # Threads that spin while they wait slow a fit tenfold when other tests hold the cores.
    OMP_WAIT_POLICY="PASSIVE",
)
if LIVE:
    del os.environ["PYTHONPATH"]
else:
    for name in [name for name in os.environ if name.startswith(("AZURE_", "AZUREML_", "ARM_"))]:
        del os.environ[name]
    os.environ["RETRAINER_AZURE_CREDENTIAL"] = "tests.stand_in.credential:make"
    sys.addaudithook(runpy.run_path(str(GUARD / "sitecustomize.py"))["refuse_outside"])

gc.set_threshold(200_000)

from tests.project import Project, need  # noqa: E402


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Marks the integration tests, and keeps each server to few workers, since it is costly even idle."""
    for item in items:
        place = item.callspec.params.get("anywhere") if hasattr(item, "callspec") else None
        needs = {*item.fixturenames, place}
        lane = next((lane for fixture, lane in LANES.items() if fixture in needs), None)
        if lane == "azure" and item.path.parent.name in ("contract", "flows"):
            # In one lane, the tests on the stand-in would outlast all the others.
            lane = "azure-contract"
        if lane == "prefect" and item.path.parent.name == "serve":
            # And so would those on the Prefect server.
            lane = "prefect-serve"
        if needs & INTEGRATION:
            item.add_marker(pytest.mark.integration)
        if lane and not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(lane))
    # Those take longest, so the others should fill the gaps that they leave.
    items.sort(key=lambda item: not item.get_closest_marker("xdist_group"))


def pytest_collection_finish():
    # Collecting garbage, as pytest does at its end, need not go through every imported library.
    gc.freeze()


def pytest_unconfigure():
    shutil.rmtree(SCRATCH, ignore_errors=True)


@pytest.fixture(autouse=True)
def stays_on_loopback():
    yield
    attempts = GUARD_LOG.read_text() if GUARD_LOG.exists() else ""
    GUARD_LOG.unlink(missing_ok=True)
    assert not attempts


@pytest.fixture(scope="session")
def made_once(tmp_path_factory):
    """Gives a path that the first of all workers to ask has made."""
    from filelock import FileLock

    base = tmp_path_factory.getbasetemp()

    def made(name, make):
        path = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / name
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                make(path)
        return path

    return made


@pytest.fixture(scope="session")
def migrated_prefect(made_once):
    """Puts an empty Prefect database in a folder."""

    def migrate(home):
        upgrade = [sys.executable, "-m", "prefect", "server", "database", "upgrade", "-y"]
        subprocess.run(upgrade, env=os.environ | {"PREFECT_HOME": str(home)}, check=True, capture_output=True)

    first = made_once("migrated-prefect", migrate)

    def put(folder):
        folder.mkdir(parents=True, exist_ok=True)
        for file in first.glob("prefect.db*"):
            shutil.copy(file, folder)

    return put


@pytest.fixture(scope="session")
def prefect_server(migrated_prefect):
    """A real Prefect server, for this process and for those that `Project.start` starts."""
    from prefect.logging.handlers import APILogHandler

    from retrainer.deployments.servers.prefect_server import temporary_server

    migrated_prefect(SCRATCH / "prefect")
    with temporary_server(SCRATCH):
        yield
        APILogHandler().flush()


@pytest.fixture(scope="session")
def warm_variables():
    from tests import warm

    if sys.platform != "linux" or LIVE:
        yield {}
        return
    with warm.server(SCRATCH / "warm") as address:
        yield {warm.VARIABLE: f"{sys.prefix}|{address}"}


@pytest.fixture
def warm_jobs(warm_variables, made_once, monkeypatch):
    """Spares a test the imports of each job, and MLflow's migrations of an empty database."""
    from retrainer.backends.local.mlflow_store import database as store

    for name, value in warm_variables.items():
        monkeypatch.setenv(name, value)
    create = store._create
    monkeypatch.setattr(
        store, "_create", lambda to: shutil.copyfile(made_once("empty-mlflow.db", create), to)
    )


@pytest.fixture
def project(tmp_path):
    # The space and the accent are on purpose.
    made = Project(tmp_path / "my projét")
    yield made
    made.stop()


@pytest.fixture(scope="session")
def stand_in(tmp_path_factory):
    from tests.stand_in.credential import URL_VARIABLE
    from tests.stand_in.server import StandIn
    from tests.stand_in.storage import azurite_program

    need(shutil.which("node") and azurite_program(), "Node and Azurite, which `make test` installs with npm")
    server = StandIn(tmp_path_factory.mktemp("stand-in"))
    os.environ[URL_VARIABLE] = server.url
    yield server
    server.stop()


@pytest.fixture
def azure(stand_in, monkeypatch, request):
    """A new workspace in the stand-in, which the environment's variables name."""
    from retrainer.backends.azure.client import session
    from retrainer.backends.azure.endpoints import base
    from retrainer.backends.azure.provisioning import compute, targets

    if not request.node.get_closest_marker("soak"):
        request.getfixturevalue("warm_jobs")
    workspace = stand_in.new_workspace()
    variables = ("AZURE_SUBSCRIPTION_ID", "AZURE_RESOURCE_GROUP", "AZUREML_WORKSPACE_NAME")
    for variable, value in zip(variables, workspace.coordinates.values(), strict=True):
        monkeypatch.setenv(variable, value)
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(stand_in.certificate))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(session, "RETRY_DELAYS", (0.01,) * len(session.RETRY_DELAYS))
    for module in (base, compute, targets):
        monkeypatch.setattr(module, "POLL_SECONDS", 0.02)
    yield workspace
    for job in [job for job in workspace.jobs.values() if job.parent is None]:
        job.cancelled = True
        job.thread.join()
    for endpoint in workspace.endpoints["online"].values():
        endpoint.close()
    assert not workspace.bugs, workspace.bugs[0]


@pytest.fixture
def cloud(azure, tmp_path):
    """A project whose spec says `workspace: azure`."""
    made = Project(tmp_path / "my projét", "azure")
    yield made
    made.kill_processes()


@pytest.fixture(params=["live"] if LIVE else ["local", pytest.param("azure", marks=pytest.mark.azure)])
def anywhere(request, tmp_path):
    """A project on each workspace."""
    if request.param != "live":
        yield request.getfixturevalue({"local": "project", "azure": "cloud"}[request.param])
        return
    made = Project(tmp_path / "project", "azure", f"retrainer-test-{uuid.uuid4().hex[:8]}")
    yield made
    made.kill_processes()
    made.workspace.diagnostics.clean_up(made.name)


@pytest.fixture
def deploy(prefect_server, monkeypatch):
    """Registers a project's spec on the tests' Prefect server."""
    from prefect import get_client

    from tests.serving import Deployed

    made = []
    with get_client(sync_client=True) as client:
        yield lambda project: made.append(Deployed(project, client, monkeypatch)) or made[-1]
        for each in made:
            each.remove()


@pytest.fixture(scope="session")
def postgres_server():
    from tests import postgres

    need(postgres.programs(), "a PostgreSQL server's programs")
    with postgres.server() as url:
        yield url


@pytest.fixture
def warehouse(postgres_server, monkeypatch):
    """The URL of a new database, which WAREHOUSE_URL holds too. Its table `customers` has 300 rows."""
    from tests.postgres import execute
    from tests.project import customers

    execute(postgres_server, f"create database {(name := f'db{uuid.uuid4().hex}')}")
    url = f"{postgres_server.rpartition('/')[0]}/{name}"
    execute(url, "create table customers (usage numeric, visits int, plan text, churn text)")
    execute(url, "insert into customers values (%s, %s, %s, %s)", customers().to_numpy().tolist())
    monkeypatch.setenv("WAREHOUSE_URL", url)
    return url


@pytest.fixture
def inbox():
    from tests.inbox import Inbox

    with Inbox() as server:
        yield server
        server.shutdown()


@pytest.fixture
def shared_data():
    folder = os.environ.get("RETRAINER_TEST_DATA")
    if not folder:
        pytest.skip("RETRAINER_TEST_DATA does not name a folder with the public data sets")
    return Path(folder) / "data"


@pytest.fixture
def recorded(shared_data):
    """Gives a file of exchanges with the real service, by its name."""
    from tests.stand_in.recordings import exchanges

    return partial(exchanges, shared_data.with_name("azure-replies"))


@pytest.fixture
def cli(monkeypatch, capfd):
    """Runs a command in this process, and returns its exit code, output and errors."""
    from retrainer.cli.main import main

    def call(*words):
        capfd.readouterr()
        monkeypatch.setattr(sys, "argv", ["retrainer", *map(str, words)])
        with pytest.raises(SystemExit) as stop:
            main()
        return (stop.value.code or 0, *capfd.readouterr())

    return call


@pytest.fixture(scope="session")
def image_model(made_once):
    """The folder of a tiny model for pictures."""
    from tests.pictures import write_image_model

    return made_once("image-model", write_image_model)


@pytest.fixture(scope="session")
def chronos_model(made_once):
    """The folder of a tiny Chronos-2."""
    from tests.series import write_chronos_model
    from tests.trainers import need_framework

    need_framework("pytorch")
    return made_once("chronos-model", write_chronos_model)
