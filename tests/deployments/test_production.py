"""The commands of the workflow and of the Dockerfile, run outside GitHub and Docker."""

import json
import os
import re
import shutil
import subprocess
import sys
import uuid
from pathlib import Path

import pytest
import yaml
from prefect import get_client
from prefect.client.schemas.actions import WorkPoolCreate
from prefect.workers.process import ProcessWorker

from tests.project import ROOT, eventually, python_path, server_variables

pytestmark = [pytest.mark.azure, pytest.mark.slow, pytest.mark.usefixtures("prefect_server")]

FOLDER = ROOT / "deployments/production"
SHELLS = {"bash": ["bash", "-eo", "pipefail", "-c"], "python": [sys.executable, "-c"]}


def test_the_workflow_plans_and_registers_and_the_images_worker_carries_out_the_run(cloud, azure, tmp_path):
    cloud.name, pool, summary = f"m{uuid.uuid4().hex[:8]}", uuid.uuid4().hex, tmp_path / "summary"
    cloud.write_script()
    dockerfile = (FOLDER / "Dockerfile").read_text()
    on_workers = shutil.copytree(cloud.folder, tmp_path / "image")
    variables = os.environ | server_variables() | {"PYTHONPATH": python_path(), "WORK_POOL": pool}
    variables |= {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    steps = yaml.safe_load((FOLDER / "retrainer.yml").read_text())["jobs"]["retrainer"]["steps"]

    def run_step(name):
        (step,) = [each for each in steps if each.get("name") == name]
        script = step["run"].replace(re.search(r"WORKDIR (\S+)", dockerfile)[1] + "/", f"{on_workers}/")
        env = variables | {"GITHUB_STEP_SUMMARY": str(summary)}
        return subprocess.run([*SHELLS[step["shell"]], script], cwd=cloud.folder, env=env).returncode

    assert (run_step("Plan"), azure.writes()) == (0, [])
    assert "    A run would start at most 2 jobs." in summary.read_text()
    with get_client(sync_client=True) as client:
        template = ProcessWorker.get_default_base_job_template()
        client.create_work_pool(WorkPoolCreate(name=pool, type="process", base_job_template=template))
        assert run_step("Register the deployment") == 0
        cloud.spec_file.write_text("name: [broken")
        assert run_step("Plan") == 2

        deployment = client.read_deployment_by_name(f"retrain/{cloud.name}")
        run = client.create_flow_run_from_deployment(deployment.id)
        command = json.loads(re.search(r"(?m)^CMD (.*)", dockerfile)[1])
        with subprocess.Popen(command, cwd=on_workers, env=variables) as worker:
            try:
                eventually(lambda: client.read_flow_run(run.id).state.is_final(), 300, 0.5)
            finally:
                worker.terminate()
                state = client.read_flow_run(run.id).state
                client.delete_deployment(deployment.id)
    assert (state.is_completed(), len(cloud.versions())) == (True, 1), state.message
