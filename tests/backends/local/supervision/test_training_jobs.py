"""PyTorch's jobs on the local workspace: killed, in several processes, and in an environment of their own."""

import json
import os
import re
import signal
import time
from importlib import metadata

import mlflow.pyfunc
import numpy as np
import psutil
import pytest

from retrainer.backends.local.envs.azure_equivalents import packages_here
from retrainer.backends.local.envs.resolve import pinned_packages
from retrainer.backends.local.gc import collect
from retrainer.core.errors import JobError
from retrainer.core.jobs.attempts import submit_or_attach
from retrainer.core.jobs.polling import wait_for_job
from retrainer.core.records import Run
from tests.project import eventually, is_gone
from tests.records import ENVIRONMENT, request
from tests.trainers import learned, need_framework, without_gpu

pytestmark = pytest.mark.usefixtures("warm_jobs")

TWO = {"type": "pytorch", "process_count_per_instance": 2}
# The real trainer, with each rank saying where its weights are after every epoch.
WATCHED = """
import hashlib, os, sys
from retrainer.programs.training import train_pytorch
from retrainer.programs.training.frameworks.pytorch import Learner

train = Learner.train

def watched(self, step, rate):
    loss = train(self, step, rate)
    weights = b"".join(each.detach().numpy().tobytes() for each in self.network.parameters())
    with open(f"outputs/rank{os.environ['RANK']}", "a") as file:
        print(hashlib.sha256(weights).hexdigest(), file=file)
    return loss

Learner.train = watched
train_pytorch.main()
"""


def started(project, *overrides, force=False):
    need_framework("pytorch")
    return submit_or_attach(
        project.workspace.jobs, request(project, *overrides), Run(os.urandom(4).hex(), force)
    )


def finished(project, *overrides, force=False):
    """The job, its log and its model."""
    jobs = project.workspace.jobs
    job = wait_for_job(jobs, started(project, *overrides, force=force)).job
    return (
        job,
        jobs.logs(job.name)[0],
        mlflow.pyfunc.load_model(project.home / "jobs" / job.name / "outputs/model"),
    )


def pid_of(project, job):
    return json.loads((project.home / "jobs" / job.name / "process.json").read_text())["pid"]


@pytest.mark.slow
def test_a_killed_job_resumes_and_ends_with_the_weights_of_an_undisturbed_one(project):
    inputs = {"epochs": 150, "patience": 0, "learning_rate": 0.00002}
    project.write_spec(train={"trainer": "pytorch", "inputs": inputs})
    work = started(project)
    eventually(lambda: list(project.home.glob("checkpoints/*/*/*.npz")), pause=0.01)
    os.killpg(pid_of(project, work.job), signal.SIGKILL)
    with pytest.raises(JobError, match="killed, perhaps for lack of memory"):
        wait_for_job(project.workspace.jobs, work)
    assert "checkpoints" not in [each.kind for each in collect(project.workspace, dry_run=False)]

    job, log, resumed = finished(project)
    since, best = (int(re.search(rf"{words} epoch (\d+)", log)[1]) for words in ("checkpoint of", "Kept"))
    assert 0 < since < best
    assert len(project.mlflow.get_metric_history(job.run_id, "train_loss")) == 150
    _, log, undisturbed = finished(project, force=True)
    assert "Resuming" not in log
    assert learned(resumed) == learned(undisturbed)


@pytest.mark.slow
def test_two_processes_keep_equal_weights_and_match_one(project):
    # Without dropout, whose masks differ by rank. The last batch has one row, so a rank gets none.
    inputs = {"epochs": 6, "dropout": 0, "batch_size": 19}
    project.write_spec(train={"trainer": "pytorch", "inputs": inputs})
    alone, log, one = finished(project)
    assert int(re.search(r"(\d+) rows, validating", log)[1]) % 19 == 1
    (project.folder / "train.py").write_text(WATCHED)
    flags = " ".join(f"--{name}={value}" for name, value in inputs.items())
    command = (
        "python train.py --data ${{inputs.data}} --output ${{outputs.model}} --target churn --device cpu "
    )
    project.write_spec(train={"code": "train.py", "command": command + flags, "distribution": TWO})
    job, log, two = finished(project)
    first, second = (
        path.read_text().split() for path in project.home.glob(f"jobs/{job.name}/outputs/files/rank*")
    )
    assert (first, len(set(first))) == (second, 6)
    assert (log.count("in 2 processes"), log.count("Saved the model")) == (1, 1)
    assert len(project.mlflow.get_metric_history(job.run_id, "train_loss")) == 6
    for name in ("log_loss", "roc_auc", "train_loss"):
        assert job.metrics[name] == pytest.approx(alone.metrics[name], abs=1e-4)
    for ours, theirs in zip(learned(two), learned(one), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-3)


@pytest.mark.soak
def test_torchrun_listens_only_on_loopback_and_when_it_is_killed_its_processes_go_too(project):
    pids = project.folder / "pids"
    command = f"echo $$ >> '{pids}'; sleep 600"
    project.write_spec(
        train={"command": command, "distribution": {"type": "PyTorch"}, "resources": {"instance_count": 2}}
    )
    work = started(project)
    eventually(lambda: pids.exists() and len(pids.read_text().split()) == 2)
    sockets = psutil.Process(pid_of(project, work.job)).net_connections()
    assert {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
    # The supervisor looks for them twice a second.
    time.sleep(2)
    os.kill(pid_of(project, work.job), signal.SIGKILL)
    with pytest.raises(JobError, match="killed"):
        wait_for_job(project.workspace.jobs, work)
    eventually(lambda: all(is_gone(int(pid)) for pid in pids.read_text().split()), 20)


@pytest.mark.soak
def test_several_processes_fail_with_the_cause_and_resume_after_a_kill(project):
    inputs = {"epochs": 200, "patience": 0, "learning_rate": 0.00002}
    project.write_spec(train={"trainer": "pytorch", "inputs": inputs, "distribution": TWO})
    with pytest.raises(JobError, match=r"failed\. Training diverged"):
        finished(project, "train.inputs.learning_rate=1000")
    work = started(project)
    eventually(lambda: list(project.home.glob(f"checkpoints/{work.job.name}/*/*.npz")), pause=0.01)
    psutil.Process(pid_of(project, work.job)).children()[-1].kill()
    with pytest.raises(JobError):
        wait_for_job(project.workspace.jobs, work)
    _, log, resumed = finished(project)
    assert "Resuming" in log
    assert learned(resumed) == learned(finished(project, force=True)[2])


def test_a_script_finds_its_checkpoints_in_the_next_attempt_and_gc_removes_stale_ones(project):
    project.write_spec(
        train={"command": "cd ${{outputs.checkpoints}}; echo found $(ls); touch $$.txt; false"}
    )
    for count, force in [(0, False), (1, False), (0, True)]:
        with pytest.raises(JobError) as failure:
            wait_for_job(project.workspace.jobs, started(project, force=force))
        assert failure.value.log.count(".txt") == count
    (project.home / "checkpoints/stale").mkdir()
    assert [
        each.path.name for each in collect(project.workspace, dry_run=False) if each.kind == "checkpoints"
    ] == ["stale"]


@pytest.fixture
def no_xgboost(monkeypatch):
    distribution = metadata.distribution
    monkeypatch.setattr(
        metadata, "distribution", lambda name: distribution(name.replace("xgboost", "absent"))
    )


@without_gpu
def test_a_missing_framework_is_added_to_the_environment_unless_the_spec_names_a_build(project, no_xgboost):
    spec = project.spec("train.trainer=xgboost")
    assert [line for line in packages_here(spec).pip if "xgboost" in line] in (["xgboost-cpu"], ["xgboost"])
    assert project.workspace.resources.preview_environment(spec) is None
    own = packages_here(
        project.spec("train.trainer=xgboost", "environment.pip_requirements=[xgboost==2.1.4]")
    )
    assert [line for line in own.pip if "xgboost" in line] == ["xgboost==2.1.4"]


def test_a_build_such_as_cpu_is_restored_from_any_index():
    packages = ENVIRONMENT.packages.model_copy(update={"pip": ("torch",)})
    trained = ENVIRONMENT.model_copy(update={"packages": packages, "resolved": {"torch": "2.13.0+cpu"}})
    assert pinned_packages(trained).pip == ("torch==2.13.0",)


@pytest.mark.soak
@pytest.mark.usefixtures("prefect_server", "no_xgboost")
def test_a_missing_framework_is_built_and_predict_runs_there(project, cli):
    project.write_spec(train={"trainer": "xgboost", "device": "cpu"})
    assert project.run().outcome == "promoted"
    assert project.versions()[0].lineage.environment.built
    code, output, _ = cli("predict", project.data_file, "--spec", project.spec_file)
    assert (code, len(output.splitlines())) == (0, 301)
