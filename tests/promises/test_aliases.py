"""Every module path and public name of a release still imports."""

import ast
import subprocess
import sys
import warnings
from importlib import import_module
from importlib.util import find_spec

import pytest

from retrainer.compat.aliases import ALIASES

# These load a framework or are a job's own, so they are found and not imported.
NOT_IMPORTED = (
    "retrainer.__main__",
    "retrainer.training.frameworks.",
    "retrainer.training.serving.inference",
)


def modules_of(source):
    for file in sorted({*source.glob("retrainer/**/*.py")} - {*source.glob("**/examples/*")}):
        yield ".".join(file.relative_to(source).with_suffix("").parts).removesuffix(".__init__"), file


def defined_in(file):
    for statement in ast.parse(file.read_bytes()).body:
        if isinstance(statement, ast.FunctionDef | ast.ClassDef):
            yield statement.name
        for target in getattr(statement, "targets", [getattr(statement, "target", None)]):
            yield from (each.id for each in ast.walk(target or ast.Pass()) if isinstance(each, ast.Name))


def run(*argv):
    return subprocess.run([sys.executable, *argv], capture_output=True, text=True, check=False)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_every_module_and_public_name_of_a_release_imports(release, release_source):
    missing, modules = [], dict(modules_of(release_source(release)))
    for name, file in modules.items():
        assert find_spec(ALIASES.get(name, name)), name
        if not name.startswith(NOT_IMPORTED):
            module = import_module(name)
            # A single letter is a type variable.
            public = [each for each in defined_in(file) if each[0] != "_" and len(each) > 1]
            missing += [f"{name}:{each}" for each in public if not hasattr(module, each)]
    assert (len(modules) > 200, missing) == (True, [])


def test_an_old_path_warns_at_the_users_own_line_and_names_the_new_one():
    warned = run("-c", "\nfrom retrainer.core.attempts import created").stderr.splitlines()
    assert warned == [
        "<string>:2: DeprecationWarning: retrainer.core.attempts has moved to retrainer.core.jobs.attempts.",
        "<string>:2: DeprecationWarning: "
        "retrainer.core.attempts.created has moved to retrainer.core.jobs.attempts.create_job.",
    ]


def test_a_name_that_changed_in_a_module_that_stayed_warns_too():
    from retrainer.core import records

    with pytest.warns(DeprecationWarning, match="has moved to retrainer.core.records.PlotData"):
        assert records.Exhibits is records.PlotData
    with pytest.raises(AttributeError, match="Nothing"):
        _ = records.Nothing


def test_reading_and_patching_through_an_old_path_reach_the_new_module(monkeypatch):
    from retrainer.backends.local import forkserver
    from retrainer.core.jobs import heartbeat

    with warnings.catch_warnings(action="ignore"):
        old, names = import_module("retrainer.core.attendance"), {}
        monkeypatch.setattr(old, "ABANDONED_SECONDS", 1)
        exec("from retrainer.core.attendance import *", names)
        client = import_module("retrainer.backends.local.warm.client")
    assert (heartbeat.ABANDONED_SECONDS, names["mark_awaited"]) == (1, heartbeat.send_heartbeat)
    monkeypatch.undo()
    assert heartbeat.ABANDONED_SECONDS > 1
    assert client.call is forkserver.client.call
    assert forkserver.client.__name__ == "retrainer.backends.local.forkserver.client"


def test_a_service_of_a_release_can_still_start_its_processes_by_their_old_paths():
    with subprocess.Popen(
        [sys.executable, "-P", "-m", "retrainer.deployments.tether", "retrainer", "--version"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,
    ) as process:
        assert process.stdout.read().startswith(b"retrainer ")
        assert process.wait() == 0
