import json
import os
import signal

import psutil
import pytest

from retrainer.core.errors import JobError
from tests.project import eventually, is_gone

pytestmark = pytest.mark.usefixtures("prefect_server")


@pytest.mark.slow
def test_a_flow_killed_just_after_submit_is_resumed(project, warm_jobs):
    starts, go = project.write_held_script()
    first = project.start("run")
    eventually(project.jobs)
    os.killpg(first.pid, signal.SIGKILL)
    # This returns only if the job holds none of the flow's pipes.
    first.communicate(timeout=30)

    second = project.start("run", "--json")
    for line in second.stderr:
        if "job churn-train" in line:
            break
    go.touch()
    result = json.loads(second.communicate()[0])
    assert (result["outcome"], result["jobs"][0]["reused"]) == ("promoted", True)
    assert len(starts()) == len(project.jobs("train")) == len(project.versions()) == 1


def test_two_first_runs_together_make_one_job_and_one_version(project, warm_jobs):
    starts, go = project.write_held_script()
    go.touch()
    runs = [project.start("run", "--json") for _ in range(2)]
    results = [json.loads(run.communicate()[0]) for run in runs]
    assert sorted(result["outcome"] for result in results) == ["promoted", "unchanged"]
    assert [job.step for job in project.jobs()] == ["train", "score"]
    assert len(starts()) == len(project.versions()) == 1


def test_a_retry_after_a_failure_is_a_new_job_under_a_new_name(project, warm_jobs):
    cure = project.folder / "cure"
    project.write_script(f"open({str(cure)!r}); save(output, threshold)")
    with pytest.raises(JobError, match="FileNotFoundError"):
        project.run()
    cure.touch()
    result = project.run()
    failed, completed = project.jobs("train")
    assert (failed.status, completed.status) == ("failed", "completed")
    assert (failed.name[-2:], completed.name) == ("-1", failed.name[:-1] + "2")
    assert (result.outcome, result.changes) == ("promoted", ("attempt 1 failed",))


@pytest.mark.slow
def test_a_killed_supervisor_is_retried_and_its_orphan_is_stopped(project, warm_jobs):
    starts, go = project.write_held_script()
    run = project.start("run", "--json")
    orphan = eventually(starts)[0]
    next(p for p in psutil.Process(orphan).parents() if p.cwd().endswith(project.jobs()[0].name)).kill()
    eventually(lambda: len(starts()) == 2)
    assert is_gone(orphan)
    go.touch()
    assert json.loads(run.communicate()[0])["outcome"] == "promoted"
    assert [job.status for job in project.jobs("train")] == ["failed", "completed"]
    assert sorted(run.info.status for run in project.runs()) == ["FAILED", "FINISHED", "FINISHED"]


def test_ctrl_c_stops_the_job_and_registers_nothing(project, warm_jobs):
    starts, _ = project.write_held_script()
    run = project.start("run")
    pid = eventually(starts)[0]
    os.killpg(run.pid, signal.SIGINT)
    errors = run.communicate()[1]
    assert (run.returncode, "Traceback" in errors) == (130, False)
    assert [job.status for job in project.jobs()] == ["cancelled"]
    assert is_gone(pid)
    assert project.versions() == []
