"""Imports are most of what a short command costs."""

import json
import os
import re
import subprocess
import sys

import pytest

from tests.project import customers, server_variables

HEAVY = {"mlflow", "pandas", "numpy", "sklearn", "pyarrow", "matplotlib", "azure"}


def imported_by(project, *words):
    command = [sys.executable, "-X", "importtime", "-m", "retrainer", *words]
    done = subprocess.run(
        command,
        cwd=project.folder,
        env=os.environ | server_variables(),
        capture_output=True,
        text=True,
        check=True,
    )
    return set(re.findall(r"(?m)^import time:.*\| +(\w+)", done.stderr)), done.stdout


@pytest.mark.usefixtures("prefect_server", "warm_jobs")
@pytest.mark.slow
def test_commands_import_only_what_they_need(project):
    space = {"C": {"type": "choice", "values": [1, 2]}}
    project.write_spec(train={"inputs": {"model": "linear"}}, sweep={"search_space": space})
    assert not imported_by(project, "plan")[0] & {"prefect", "mlflow", "azure"}
    assert not project.home.exists()
    modules, output = imported_by(project, "run", "--json")
    assert (json.loads(output)["outcome"], "mlflow" in modules, "pandas" in modules) == (
        "promoted",
        False,
        True,
    )

    modules, output = imported_by(project, "run", "--json")
    assert (json.loads(output)["outcome"], modules & HEAVY) == ("unchanged", set())
    assert not imported_by(project, "--help")[0] & {"prefect", "pydantic", *HEAVY}
    for words in (["plan"], ["job", "list"], ["model", "list"]):
        assert not imported_by(project, *words)[0] & {"prefect", *HEAVY}, words

    (project.home / "checks/churn.json").write_text("[damaged")
    assert "would start no job" in imported_by(project, "plan")[1]
    project.write_data(customers().rename(columns={"churn": "other"}))
    with pytest.raises(subprocess.CalledProcessError) as refused:
        imported_by(project, "plan")
    assert "no such column" in refused.value.stderr
