"""Jobs as the service reports them: with no times of their own, and restarted in place."""

import json

import pytest

from retrainer.backends.azure.client.blobs import Blobs
from retrainer.backends.azure.status.artifacts import artifacts_of, model_folder
from retrainer.backends.azure.submission.submit import submit_job
from retrainer.core.base.events import Note, Output, listening
from retrainer.core.errors import TransientError, UsageError
from retrainer.core.jobs.attempts import submit_or_attach
from retrainer.core.jobs.polling import wait_for_job
from retrainer.core.lifecycle import steps as lifecycle
from retrainer.core.records import Run
from tests.project import eventually, grid
from tests.records import request

pytestmark = pytest.mark.azure


def start(cloud, *overrides):
    return submit_or_attach(cloud.workspace.jobs, request(cloud, *overrides), Run("test"))


def finish(cloud, work=None):
    return wait_for_job(cloud.workspace.jobs, work or start(cloud)).job


def test_a_specs_jobs_are_listed_by_the_key_of_their_tag(cloud, azure):
    cloud.write_script()
    azure.no_nodes = True
    ours, _ = start(cloud), start(cloud, "name=other")
    assert [job.name for job in cloud.jobs()] == [ours.job.name]


@pytest.mark.parametrize("lists_times", [False, True])
def test_time_in_the_queue_is_not_running_time(cloud, azure, cli, lists_times):
    cloud.write_script()
    azure.lists_times, azure.no_nodes = lists_times, True
    work = start(cloud)
    (theirs := azure.jobs[work.job.name]).created -= 3600
    assert cloud.workspace.jobs.get(theirs.name).started is None
    azure.no_nodes = False
    assert finish(cloud, work).seconds == pytest.approx(theirs.ended - theirs.started, abs=1)
    (listed,) = json.loads(cli("job", "list", "--json", "--spec", cloud.spec_file)[1])
    assert listed["created"] < listed["started"] <= listed["ended"]


def test_a_job_that_is_cancelled_after_a_long_queue_has_not_timed_out(cloud, azure):
    cloud.write_script()
    azure.no_nodes = True
    name = start(cloud, "train.limits.timeout=60").job.name
    azure.jobs[name].created -= 3600
    cloud.workspace.jobs.cancel(name)
    job = cloud.workspace.jobs.get(name)
    assert (job.status, job.failure, job.seconds) == ("cancelled", None, None)


def test_a_job_is_not_over_while_it_is_prepared_or_finalized(cloud, azure):
    cloud.write_script()
    azure.held_in = {"Preparing", "Finalizing"}
    name, seen = start(cloud).job.name, []
    for status in ("Preparing", "Finalizing"):
        eventually(lambda status=status: azure.jobs[name].status == status)
        seen.append(cloud.workspace.jobs.get(name).status)
        azure.held_in.remove(status)
    assert (seen, finish(cloud).has_model) == (["queued", "running"], True)


@pytest.mark.parametrize("refuses", [False, True])
def test_a_job_that_is_sent_twice_runs_once(cloud, azure, refuses):
    starts, go = cloud.write_held_script()
    azure.refuses_second_put = refuses
    work = start(cloud)
    try:
        submit_job(cloud.workspace.session, work.job.name, work.request)
    except UsageError:
        assert refuses
    go.touch()
    assert (finish(cloud).name, len(starts())) == (work.job.name, 1)


def test_a_job_that_azure_restarts_has_the_model_the_outputs_and_the_log_of_its_last_start(cloud, azure):
    count = cloud.folder / "starts"
    cloud.write_script(f"""
        with open({str(count)!r}, "a") as file:
            start = file.tell()
            file.write(".")
        save(output, start)
        print("start", start, flush=True)
        pathlib.Path("saved").touch()
        time.sleep(600 * (start < 2))
    """)
    azure.restarts_in_place = True
    azure.preempts = lambda job, folder: job.restarts < 2 and (folder / "wd/saved").exists()
    jobs, events = cloud.workspace.jobs, []
    with listening(events.append):
        job = finish(cloud)
    assert (job.has_model, len(azure.jobs)) == (True, 1)
    assert model_folder(Blobs(cloud.workspace.session), artifacts_of(job.name)) == "outputs/retry_002/model"
    jobs.download(job.name, "model", cloud.folder / "model")
    assert "> 2)" in (cloud.folder / "model/code/rule.py").read_text()
    assert jobs.outputs(job.name, request(cloud))["default"].endswith("/outputs/retry_002/")
    relayed = "".join(each.text for each in events if isinstance(each, Output))
    assert relayed == jobs.logs(job.name)[0] == "start 0\nstart 1\nstart 2\n"
    assert jobs.logs(job.name, -8)[0] == "start 2\n"


def test_a_log_that_a_restart_overwrites_is_read_from_its_start(cloud, azure):
    cloud.write_script()
    azure.no_nodes = True
    name, jobs, offset = start(cloud).job.name, cloud.workspace.jobs, 0
    for text in ("a long first log\n", "anew\n"):
        path = artifacts_of(name) / "user_logs/std_log.txt"
        azure.storage.put(azure.container(path.datastore), path.path, text.encode())
        found, offset = jobs.logs(name, offset)
        assert found == text


def test_a_preempted_trial_is_no_failure_of_the_script(cloud, azure):
    cloud.write_script("log('fit', 1); save(output, 0); time.sleep(600 * (threshold > 8))", sweep=grid(9, 1))
    azure.preempts = lambda job, folder: job.drawn.get("threshold") == 9
    spec, workspace, events = cloud.spec(), cloud.workspace, []
    training = wait_for_job(workspace.jobs, start(cloud, "sweep=null"))
    with listening(events.append):
        sweep = lifecycle.sweep(workspace, spec, training.request.data, training, Run("test"))
    assert [trial.preempted for trial in sweep.job.trials] == [True, False]
    notes = [each.text for each in events if isinstance(each, Note)]
    assert notes == ["1 of 2 trials lost their node, so they have no score."]


def test_a_sweep_whose_every_trial_is_preempted_is_tried_again_without_limit(cloud, azure):
    cloud.write_script("time.sleep(600)", sweep=grid(1))
    azure.preempts = lambda job, folder: True
    for _ in range(4):
        with pytest.raises(TransientError, match="its node was taken back"):
            finish(cloud)
