import os
import signal
import subprocess
import sys
import uuid
from contextlib import suppress
from types import SimpleNamespace

import psutil
import pytest
from prefect import get_client
from prefect.client.schemas.actions import WorkPoolCreate
from prefect.states import Cancelling
from prefect.workers.process import ProcessWorker

from retrainer.core.errors import UsageError
from retrainer.deployments.serve.flow_runs import FlowRuns
from retrainer.deployments.work_pool import deploy_to_pool
from tests.project import eventually, is_gone, server_variables
from tests.serving import MARK, Service, all_runs, marked


@pytest.fixture
def pool(prefect_server, project):
    """A process pool. `start()` gives it a real worker."""
    name, template = f"pool-{uuid.uuid4().hex[:6]}", ProcessWorker.get_default_base_job_template()
    project.name = name

    def start():
        words = [sys.executable, "-m", "prefect", "worker", "start", "--pool", name, "--install-policy=never"]
        variables = os.environ | server_variables() | {MARK: name, "PREFECT_WORKER_QUERY_SECONDS": "1"}
        with (project.folder / "worker.log").open("a") as log:
            return subprocess.Popen(words, env=variables, cwd=project.folder.parent, stdout=log, stderr=log)

    with get_client(sync_client=True) as client:
        client.create_work_pool(WorkPoolCreate(name=name, type="process", base_job_template=template))
        yield SimpleNamespace(name=name, client=client, start=start)
    for process in marked(name):
        with suppress(psutil.Error):
            process.kill()


@pytest.mark.slow
def test_a_process_worker_obeys_a_cancel_and_registers_a_model(project, pool, warm_jobs):
    starts, go = project.write_held_script()
    with pytest.raises(UsageError, match="no work pool"):
        deploy_to_pool(project.spec_file, "missing")
    deployment = deploy_to_pool(project.spec_file, pool.name)
    assert deploy_to_pool(project.spec_file, pool.name) == deployment
    runs = FlowRuns(pool.client, deployment)
    cancelled = pool.client.create_flow_run_from_deployment(deployment)
    pool.start()
    (pid,) = eventually(starts)
    runs.move(cancelled, Cancelling())
    eventually(lambda: is_gone(pid), 30, pause=0.5)
    # Prefect gives the flow's process 30 s of its own to exit before it records the cancel.
    eventually(lambda: runs.in_state("CANCELLED"), 60, pause=0.5)

    go.touch()
    pool.client.create_flow_run_from_deployment(deployment)
    (run,) = eventually(lambda: runs.in_state("COMPLETED", "FAILED", "CRASHED"), pause=1)
    assert run.state.is_completed(), run.state.message
    assert [job.status for job in project.jobs("train")] == ["cancelled", "completed"]
    assert len(project.versions()) == 1


@pytest.mark.slow
# Each waits minutes for a missed heartbeat, so they run side by side.
@pytest.mark.parametrize(
    "end",
    [pytest.param(end, marks=pytest.mark.xdist_group(end.name)) for end in (signal.SIGTERM, signal.SIGKILL)],
)
def test_a_service_watches_for_a_pool_and_resumes_what_a_lost_worker_left(project, pool, end):
    starts, go = project.write_held_script(triggers={"new_data": {"settle_seconds": 1}})
    service = Service(
        [project], "--pool", pool.name, "--job-variable=env.TEAM=ml", variables=server_variables()
    )
    try:
        deployment = pool.client.read_deployment_by_name(f"retrain/{project.name}")
        assert deployment.job_variables["env"]["TEAM"] == "ml"
        runs, worker = FlowRuns(pool.client, deployment.id), pool.start()
        (pid,) = eventually(starts)
        victims = [psutil.Process(worker.pid), *psutil.Process(worker.pid).children(recursive=True)]
        for process in victims if end == signal.SIGKILL else victims[:1]:
            process.send_signal(end)
        worker.wait(120)
        pool.start()
        eventually(lambda: all_runs(runs)[0].run_count == 2, 300, pause=1)
        go.touch()
        eventually(lambda: runs.in_state("COMPLETED"), pause=1)
        assert (len(all_runs(runs)), starts(), len(project.versions())) == (1, [pid], 1)
    finally:
        service.kill()
