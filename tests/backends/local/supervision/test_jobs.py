import json
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from retrainer.backends.local.gc import collect
from retrainer.core.errors import RetrainerError
from retrainer.core.jobs.attempts import submit_or_attach
from retrainer.core.jobs.polling import wait_for_job
from retrainer.core.records import Run
from tests.project import eventually, grid, is_gone
from tests.records import dataset, request

STUBBORN = """
import signal, subprocess
signal.signal(signal.SIGTERM, signal.SIG_IGN)
children = [subprocess.Popen(["sleep", "600"], start_new_session=apart) for apart in (False, True)]
print(os.getpid(), *(child.pid for child in children))
time.sleep(600)
"""


def start(project, *overrides):
    return submit_or_attach(project.workspace.jobs, request(project, *overrides), Run("test"))


def finish(project, *overrides):
    return wait_for_job(project.workspace.jobs, start(project, *overrides)).job


@pytest.mark.integration
def test_logs_are_live_and_cancel_stops_every_descendant(project, cli):
    project.write_script(STUBBORN)
    name = start(project).job.name
    where = ("--spec", project.spec_file)
    pids = [int(pid) for pid in eventually(lambda: cli("job", "logs", name, *where)[1]).split()]
    assert not any(map(is_gone, pids))
    assert collect(project.workspace, dry_run=False) == []

    project.spec_file.write_text("a broken: spec: must not get in the way")
    assert cli("job", "cancel", name, *where)[:2] == (0, f"Job {name} is cancelled.\n")
    assert eventually(lambda: all(map(is_gone, pids)), 10)
    assert cli("job", "cancel", name, *where)[0] == 0
    (listed,) = json.loads(cli("job", "list", "--json", *where)[1])
    assert (listed["name"], listed["step"], listed["status"]) == (name, "train", "cancelled")
    assert [run.info.status for run in project.runs()] == ["KILLED"]


def test_the_limit_on_jobs_holds_across_supervisors(project, warm_jobs):
    go = project.folder / "go"
    project.write_script(f"wait_for({str(go)!r})", compute={"name": "small", "max_instances": 1})
    works = [start(project, f"train.inputs.threshold={n}") for n in (1, 2)]
    eventually(
        lambda: all(job.run_id for job in project.jobs()) and any(job.started for job in project.jobs())
    )
    time.sleep(0.5)
    assert sorted(job.status for job in project.jobs()) == ["queued", "running"]
    go.touch()
    assert [wait_for_job(project.workspace.jobs, work).job.status for work in works] == ["completed"] * 2


def test_racing_creators_start_one_job_on_a_private_copy_of_the_training_part(project, warm_jobs):
    project.write_script(
        """
        print(len(open(data).readlines()) - 1, os.listdir(os.path.dirname(data)), flush=True)
        open(data, "w").write("ruined")
        pathlib.Path("train.py").write_text("ruined")
        save("outputs/model/inner", 0)
        save("outputs/model/inner/metadata", 1)
        pathlib.Path("outputs/plot.txt").write_text("kept")
        """
    )
    jobs, wanted = project.workspace.jobs, request(project)
    with ThreadPoolExecutor(6) as pool:
        assert sum(pool.map(lambda _: jobs.create("churn-train-abc-1", wanted), range(6))) == 1
    job = eventually(lambda: (found := jobs.get("churn-train-abc-1")).finished and found)
    assert (job.status, job.has_model) == ("completed", True)
    assert jobs.logs(job.name)[0] == f"{dataset(project).train_rows} ['train.csv']\n"
    assert (project.home / "jobs" / job.name / "outputs/model/metadata").is_dir()
    assert (project.home / "jobs" / job.name / "outputs/files/plot.txt").read_text() == "kept"
    assert not any(path.read_bytes() == b"ruined" for path in project.home.rglob("*") if path.is_file())


def test_only_a_finished_trial_with_a_finite_score_and_a_model_can_win(project, warm_jobs):
    body = """
    if threshold != 5: save(output, 0)
    log("fit", {2: "NaN", 3: "Infinity"}.get(threshold, threshold))
    if threshold == 4: sys.exit(1)
    if threshold == 7: os.symlink("nowhere", output + "/link")
    if threshold == 6: time.sleep(600)
    """
    project.write_script(body, sweep=grid(6, 1, 2, 3, 4, 5, 7, trial_timeout=5))
    job = finish(project)
    assert [(trial.status, trial.score) for trial in job.trials] == [
        *(("failed", None), ("completed", 1), ("completed", None)),
        *(("completed", None), ("failed", None), ("completed", 5), ("failed", None)),
    ]
    assert (job.trials[6].failure.kind, "cannot be read" in job.trials[6].failure.message) == ("error", True)
    assert project.mlflow.get_run(job.run_id).data.tags["retrainer.best_trial"] == f"{job.name}_1"


def test_a_sweep_keeps_to_its_concurrency_and_its_timeout(project, warm_jobs):
    body = "save(output, 0); log('fit', 1); time.sleep(600 * threshold)"
    project.write_script(body, sweep=grid(0, 1, 0, max_concurrent_trials=1, timeout=4))
    assert [trial.status for trial in finish(project).trials] == ["completed", "cancelled"]


@pytest.mark.soak
def test_a_finished_job_outlasts_a_database_that_is_locked_past_sqlites_timeout(project):
    go = project.folder / "go"
    project.write_script(f"print('ready'); wait_for({str(go)!r}); save(output, 0)")
    work = start(project)
    eventually(lambda: project.workspace.jobs.logs(work.job.name)[0])
    with closing(sqlite3.connect(project.home / "mlflow.db")) as database:
        database.execute("BEGIN EXCLUSIVE")
        go.touch()
        time.sleep(30)
    assert wait_for_job(project.workspace.jobs, work).job.has_model


def test_the_tracking_server_refuses_strangers_and_registration(project, warm_jobs):
    project.write_script(
        """
        own = os.environ["MLFLOW_TRACKING_TOKEN"]
        for token, route in (("wrong", "runs/search"), (own, "model-versions/create")):
            headers = {"Authorization": f"Bearer {token}"}
            url = f"{os.environ['MLFLOW_TRACKING_URI']}/api/2.0/mlflow/{route}"
            try:
                urllib.request.urlopen(urllib.request.Request(url, b"{}", headers))
            except urllib.error.HTTPError as error:
                print(error.code)
        print([name for name in os.environ if name.startswith("PREFECT_API")])
        """
    )
    job = finish(project)
    assert project.workspace.jobs.logs(job.name)[0].split() == ["401", "403", "[]"]
    assert not job.has_model


def test_gc_does_not_run_under_a_run(project):
    with project.workspace.in_use(), pytest.raises(RetrainerError, match="A run is using"):
        collect(project.workspace, dry_run=False)
