import os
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
from tests.project import Project, eventually, is_gone, server_variables
from tests.serving import MARK, Service, all_runs, marked


@pytest.fixture
def pool(prefect_server, project):
    """A process pool. `start()` gives it a real worker."""
    name, template = f"pool-{uuid.uuid4().hex[:6]}", ProcessWorker.get_default_base_job_template()
    project.name = name

    def start(*flags):
        words = [sys.executable, "-m", "prefect", "worker", "start", "--pool", name, "--install-policy=never"]
        variables = os.environ | server_variables() | {MARK: name, "PREFECT_WORKER_QUERY_SECONDS": "1"}
        with (project.folder / "worker.log").open("a") as log:
            return subprocess.Popen(
                [*words, *flags], env=variables, cwd=project.folder.parent, stdout=log, stderr=log
            )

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
# It waits minutes for missed heartbeats. In a group of its own it starts early, while others use the cores.
@pytest.mark.xdist_group("lost-workers")
def test_a_service_watches_for_a_pool_and_resumes_what_lost_workers_left(project, pool, tmp_path):
    """One worker is stopped, and another is killed with its flow. Each has a run."""
    projects = [project, Project(tmp_path / "other", name=f"{pool.name}-other")]
    held = [each.write_held_script(triggers={"new_data": {"settle_seconds": 1}}) for each in projects]
    service = Service(
        projects, "--pool", pool.name, "--job-variable=env.TEAM=ml", variables=server_variables()
    )
    try:
        deployments = [pool.client.read_deployment_by_name(f"retrain/{each.name}") for each in projects]
        assert [each.job_variables["env"]["TEAM"] for each in deployments] == ["ml", "ml"]
        stopped, killed = pool.start("--limit=1"), pool.start("--limit=1")
        pids = [eventually(starts)[0] for starts, _ in held]
        for process in [psutil.Process(killed.pid), *psutil.Process(killed.pid).children(recursive=True)]:
            process.kill()
        stopped.terminate()
        for worker in (stopped, killed):
            worker.wait(120)
        pool.start()
        for each, deployment, (starts, go), pid in zip(projects, deployments, held, pids, strict=True):
            runs = FlowRuns(pool.client, deployment.id)
            eventually(lambda runs=runs: all_runs(runs)[0].run_count == 2, 300, pause=1)
            go.touch()
            eventually(lambda runs=runs: runs.in_state("COMPLETED"), pause=1)
            assert (len(all_runs(runs)), starts(), len(each.versions())) == (1, [pid], 1)
    finally:
        service.kill()
