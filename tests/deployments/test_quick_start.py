import json
import os
import shutil
import sqlite3
import subprocess
import sys
import sysconfig
import zipfile
from contextlib import closing
from pathlib import Path

import psutil
import pytest
from uv import find_uv_bin

from tests.project import eventually, is_gone

ROOT = Path(__file__).parents[2]
FRESH = {name: value for name, value in os.environ.items() if name != "PREFECT_HOME"}


def uv(*words):
    subprocess.run([find_uv_bin(), "--quiet", *words], check=True)


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """The working tree as a repository of its own, so that uncommitted work is tested too."""
    folder = tmp_path_factory.mktemp("checkout")
    listing = subprocess.check_output(["git", "ls-files", "-co", "--exclude-standard"], cwd=ROOT, text=True)
    for name in filter(lambda name: os.path.lexists(ROOT / name), listing.splitlines()):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name, follow_symlinks=False)
    git = [
        "git",
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.invalid",
        "-c",
        "commit.gpgsign=false",
    ]
    for words in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Copy"]):
        subprocess.run([*git, *words], cwd=folder, check=True)
    return folder


@pytest.fixture(scope="module")
def wheel(checkout):
    uv("build", "--wheel", "--out-dir", checkout / "dist", checkout)
    return next(checkout.glob("dist/*.whl"))


@pytest.fixture(scope="module")
def elsewhere(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed") / "env"
    uv("venv", "--python", sys.executable, folder)
    return folder / "bin"


def quick_start(program, folder):
    """The demo on fresh state, with no Prefect server, beside a Prefect user's own modules."""
    (folder / "flows").mkdir()
    for name in ("flows/__init__.py", "tasks.py", "training.py"):
        (folder / name).write_text("raise ImportError('the wrong module')")
    done = subprocess.run([program, "demo", "--json"], cwd=folder, env=FRESH, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Traceback" not in done.stderr
    result = json.loads(done.stdout)
    assert result["outcome"] == "promoted"
    assert len({trial["score"] for trial in result["trials"]}) == 8
    with closing(sqlite3.connect(folder / "retrainer-demo/.retrainer/prefect/prefect.db")) as history:
        assert history.execute("SELECT state_name FROM task_run").fetchall() == [("Completed",)] * 8
        assert history.execute("SELECT state_name FROM flow_run").fetchall() == [("Completed",)]


@pytest.mark.integration
@pytest.mark.xdist_group("installed")
def test_the_wheel_holds_every_source_file_under_one_name(checkout, wheel):
    tracked = subprocess.check_output(["git", "ls-files"], cwd=checkout, text=True).splitlines()
    folders = ("retrainer/", "flows/", "tasks/", "training/", "deployments/")
    sources = [name for name in tracked if name.startswith(folders) and not (checkout / name).is_symlink()]
    packed = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    sources = [f"programs/{name}" if name.startswith("training/") else name for name in sources]
    assert packed == {"retrainer/" + name.removeprefix("retrainer/") for name in sources}


@pytest.mark.slow
@pytest.mark.xdist_group("installed")
def test_the_wheels_demo_works_outside_the_checkout(wheel, tmp_path):
    """On this environment's dependencies. The soak installs them too."""
    environment = tmp_path / "env"
    uv("venv", "--python", sys.executable, environment)
    uv("pip", "install", "--python", environment / "bin/python", "--no-deps", wheel)
    # A path that is added this way does not bring its own .pth files, so not the editable install either.
    next(environment.glob("lib/*/site-packages")).joinpath("borrowed.pth").write_text(
        sysconfig.get_path("purelib")
    )
    where = [environment / "bin/python", "-c", "import retrainer.flows as flows; print(flows.__file__)"]
    assert subprocess.check_output(where, cwd=tmp_path, text=True).startswith(str(environment))
    quick_start(environment / "bin/retrainer", tmp_path)


@pytest.mark.soak
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_works_when_installed_outside_the_checkout(source, checkout, wheel, elsewhere, tmp_path):
    wanted = wheel if source == "wheel" else f"git+{checkout.as_uri()}"
    pins = ("--constraint", ROOT / "constraints.txt")
    uv("pip", "install", "--python", elsewhere / "python", "--reinstall-package", "retrainer", *pins, wanted)
    quick_start(elsewhere / "retrainer", tmp_path)


@pytest.mark.soak
@pytest.mark.parametrize("repeat", range(10))
def test_the_quick_start_ten_times(repeat, tmp_path):
    quick_start(Path(sys.executable).with_name("retrainer"), tmp_path)


@pytest.mark.slow
def test_a_run_killed_in_prefects_first_migration_leaks_no_server_and_two_can_follow(project):
    def start():
        command = [sys.executable, "-m", "retrainer", "run", "--set", "promote.metric=rmse"]
        return subprocess.Popen(command, cwd=project.folder, env=FRESH, stderr=subprocess.PIPE, text=True)

    victim = start()
    eventually(
        lambda: sum(path.stat().st_size for path in project.home.glob("prefect/prefect.db*")) > 200_000
    )
    warm, server = sorted(
        psutil.Process(victim.pid).children(), key=lambda each: "server_process" in str(each.cmdline())
    )
    victim.kill()
    victim.communicate()
    eventually(lambda: is_gone(server.pid), 10)
    # It notices once it has made its imports.
    eventually(lambda: is_gone(warm.pid))

    # The wrong metric ends these early, inside a task, so they need the server but no job.
    for run in [start(), start()]:
        errors = run.communicate()[1]
        assert (run.returncode, "Traceback" in errors) == (2, False), errors
        assert "register data: failed" in errors
