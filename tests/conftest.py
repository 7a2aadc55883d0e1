import os
import runpy
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

# Before Prefect and MLflow are imported: nothing of the developer's own set-up may be used.
for name in [name for name in os.environ if name.startswith(("PREFECT_", "MLFLOW_"))]:
    del os.environ[name]
for name in ("RETRAINER_HOME", "PYTHONDONTWRITEBYTECODE"):
    os.environ.pop(name, None)
SCRATCH = Path(tempfile.mkdtemp(prefix="retrainer-tests-"))
GUARD = Path(__file__).parent / "guard"
GUARD_LOG = SCRATCH / "outside.log"
os.environ.update(
    DO_NOT_TRACK="1",
    MLFLOW_DISABLE_TELEMETRY="true",
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
    PREFECT_HOME=str(SCRATCH / "prefect"),
    PREFECT_SERVER_EPHEMERAL_ENABLED="false",
    PYTHONPATH=str(GUARD),
    RETRAINER_TEST_GUARD_LOG=str(GUARD_LOG),
    RETRAINER_MAX_JOBS="2",
)
sys.addaudithook(runpy.run_path(str(GUARD / "sitecustomize.py"))["refuse_outside"])

from tests.project import Project  # noqa: E402


def pytest_unconfigure():
    shutil.rmtree(SCRATCH, ignore_errors=True)


@pytest.fixture(autouse=True)
def stays_on_loopback():
    yield
    attempts = GUARD_LOG.read_text() if GUARD_LOG.exists() else ""
    GUARD_LOG.unlink(missing_ok=True)
    assert not attempts


@pytest.fixture(scope="session")
def prefect_server():
    """A real Prefect server, for this process and for those that `Project.start` starts."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    from retrainer.deployments.temporary_server import temporary_server

    with temporary_server(SCRATCH):
        yield
        APILogWorker.drain_all(timeout=5)
        EventsWorker.drain_all(timeout=5)


@pytest.fixture
def project(tmp_path):
    # The space and the accent are on purpose.
    made = Project(tmp_path / "my projét")
    yield made
    made.stop()


@pytest.fixture
def shared_data():
    folder = os.environ.get("RETRAINER_TEST_DATA")
    if not folder:
        pytest.skip("RETRAINER_TEST_DATA does not name a folder with the public data sets")
    return Path(folder) / "data"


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
