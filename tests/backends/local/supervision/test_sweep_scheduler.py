"""Local sweeps with real trials: policies, limits, and resuming."""

import os
import signal

import psutil
import pytest

from retrainer.core.jobs.attempts import submit_or_attach
from retrainer.core.jobs.polling import wait_for_job
from retrainer.core.records import Run
from tests.job_files import submitted, write_sweep
from tests.project import eventually, grid
from tests.records import request

pytestmark = pytest.mark.usefixtures("warm_jobs")


def statuses(result):
    return [trial["status"] for trial in result["trials"]]


@pytest.mark.parametrize(
    "policy",
    [
        {"type": "bandit", "slack_factor": 0.2},
        {"type": "median_stopping"},
        {"type": "truncation_selection", "truncation_percentage": 50},
    ],
    ids=lambda policy: policy["type"],
)
def test_a_policy_really_stops_a_running_trial(project, cli, policy):
    script = """
        for _ in range(4):
            log("accuracy", x)
        time.sleep(600 * (x < 0.5))
    """
    file = write_sweep(project, script, [0.1, 0.8], early_termination=policy | {"delay_evaluation": 3})
    code, result, errors = submitted(cli, project, file)
    assert (code, statuses(result), result["metrics"]) == (0, ["cancelled", "completed"], {"accuracy": 0.8})
    assert f"trial 0 (x=0.1) was stopped by {policy['type']} at interval" in errors
    assert "cannot act" not in errors


def test_a_hanging_trial_is_stopped_and_one_report_is_too_few_for_a_policy(project, cli):
    policy = {"type": "median_stopping", "delay_evaluation": 5}
    script = "time.sleep(600 * (x == 4)); log('accuracy', x)"
    file = write_sweep(project, script, [4, 1, 3, 2], {"trial_timeout": 5}, early_termination=policy)
    code, result, errors = submitted(cli, project, file)
    assert (code, statuses(result)) == (0, ["failed", "completed", "completed", "completed"])
    assert [trial["inputs"] for trial in result["trials"] if trial["best"]] == [{"x": 3}]
    assert "The median_stopping policy cannot act" in errors


def test_a_misspelt_metric_ends_the_sweep_and_is_told_what_was_logged(project, cli):
    objective = {"primary_metric": "acuracy", "goal": "maximize"}
    limits = {"max_concurrent_trials": 1}
    file = write_sweep(project, "log('accuracy', x); log('loss', 1)", [1, 2, 3], limits, objective=objective)
    code, result, _ = submitted(cli, project, file)
    assert (code, result["error"].endswith("logged only 'accuracy', 'loss'. Did you mean 'accuracy'?")) == (
        1,
        True,
    )
    assert len(project.workspace.jobs.list()[0].trials) == 1


@pytest.mark.parametrize("end", ["killed", "cancelled"])
def test_an_interrupted_sweep_resumes_without_repeating_finished_trials(project, cli, end):
    starts, go = project.folder / "starts", project.folder / "go"
    script = f"""
        with open({str(starts)!r}, "a") as file:
            print(int(x), file=file)
        while x in (2, 4) and not os.path.exists({str(go)!r}):
            time.sleep(0.05)
        pathlib.Path("outputs/x").write_text(str(x))
        log("accuracy", x)
        sys.exit(x == 1)
    """
    file, jobs = (
        write_sweep(project, script, [1, 2, 9, 4, 5], {"max_concurrent_trials": 2}),
        project.workspace.jobs,
    )
    first = submitted(cli, project, file, "--no-wait")[1]["name"]
    eventually(lambda: starts.exists() and "4" in starts.read_text())
    if end == "cancelled":
        jobs.cancel(first)
    else:
        trial = int(
            (project.home / "jobs" / first / "trials/1/process.json").read_text().split()[1].strip(",")
        )
        os.kill(psutil.Process(trial).ppid(), signal.SIGKILL)
        eventually(lambda: jobs.get(first).finished)
        # Its orphans are ended by the next attempt, before that starts.
        assert submitted(cli, project, file, "--no-wait")[1]["name"] != first
    go.touch()
    code, result, _ = submitted(cli, project, file)
    assert (code, sorted(starts.read_text().split())) == (0, ["1", "2", "2", "4", "4", "5", "9"])
    assert statuses(result) == ["failed", *["completed"] * 4]
    assert (project.home / result["outputs"]["default"] / "x").read_text() == "9.0"
    sweep = jobs.get(result["name"])
    runs = [project.mlflow.get_run(trial.run_id) for trial in sweep.trials]
    assert {run.data.tags["mlflow.parentRunId"] for run in runs} == {sweep.run_id}


@pytest.mark.parametrize("limit", ["timeout", "trial_timeout"])
def test_a_sweep_that_ran_out_of_time_goes_on_only_when_it_is_given_more(project, limit):
    starts, go = project.folder / "starts", project.folder / "go"
    project.write_script(
        f"""
        print(threshold, file=open({str(starts)!r}, "a"))
        threshold and wait_for({str(go)!r})
        log("fit", threshold); save(output, threshold)
        """,
        sweep=grid(0, 1, max_concurrent_trials=1),
    )

    def swept(seconds):
        jobs, asked = project.workspace.jobs, request(project, f"sweep.limits.{limit}={seconds}")
        job = wait_for_job(jobs, submit_or_attach(jobs, asked, Run(str(seconds)))).job
        return job.name[-1], [trial.score for trial in job.trials]

    assert swept(8) == swept(7) == ("1", [0, None])
    go.touch()
    assert swept(600) == swept(900) == ("2", [0, 1])
    assert starts.read_text().split() == ["0.0", "1.0", "1.0"]
