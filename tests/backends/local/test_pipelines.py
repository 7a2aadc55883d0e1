"""Pipelines on the local workspace: each step is a job, and none is run twice."""

import os
import signal
from pathlib import Path

import psutil
import pytest

from tests.job_files import submitted, write_job
from tests.project import eventually

pytestmark = pytest.mark.usefixtures("warm_jobs")


def step(command, *sources, **fields):
    """It writes to ${{outputs.out}}, and has an input for each step that it reads."""
    links = {each: f"${{{{parent.jobs.{each}.outputs.out}}}}" for each in sources}
    return fields | {
        "command": command,
        "inputs": links | fields.get("inputs", {}),
        "outputs": fields.get("outputs", {"out": {"type": "uri_file"}}),
    }


def reused(result):
    return {each["name"]: each["reused"] for each in result["steps"]}


def statuses(job):
    return {each.name: each.status for each in job.steps}


def test_steps_pass_data_run_side_by_side_and_an_edit_reruns_only_what_follows(project, cli):
    def meets(own, other):
        # Each waits for the other to start.
        return (
            f"touch '{project.folder}/{own}'; until [ -e '{project.folder}/{other}' ]; do sleep 0.05; done; "
        )

    jobs = {
        "left": step(meets("l", "r") + "echo ${{parent.inputs.word}} > ${{outputs.out}}"),
        "right": step(meets("r", "l") + "sh say.sh > ${{outputs.out}}", code="src"),
        "join": step(
            "cat ${{inputs.left}} ${{inputs.right}} | tee ${{outputs.out}}",
            "left",
            "right",
            outputs={"out": "${{parent.outputs.text}}"},
        ),
    }
    (project.folder / "src").mkdir()
    (project.folder / "src/say.sh").write_text("echo one")
    file = write_job(
        project,
        type="pipeline",
        jobs=jobs,
        inputs={"word": "a; $(b)"},
        outputs={"text": {"type": "uri_file"}},
    )

    code, first, errors = submitted(cli, project, file)

    assert (code, Path(first["outputs"]["text"]).read_text()) == (0, "a; $(b)\none\n"), errors
    assert "[join] one" in errors
    runs = [project.mlflow.get_run(project.workspace.jobs.get(each["job"]).run_id) for each in first["steps"]]
    assert {(each.info.run_name, each.data.tags["mlflow.parentRunId"]) for each in runs} == {
        (name, first["run_id"]) for name in jobs
    }
    assert project.workspace.jobs.logs(first["steps"][2]["job"])[0] == "a; $(b)\none\n"
    assert reused(submitted(cli, project, file)[1]) == dict.fromkeys(jobs, True)
    assert len(project.workspace.jobs.list()) == 4

    (project.folder / "src/say.sh").write_text("echo two")
    planned = {each["name"]: each["why"] for each in submitted(cli, project, file, "--dry-run")[1]["steps"]}
    assert planned == {
        "left": "",
        "right": "the code changed ('say.sh')",
        "join": "it follows right, which has yet to complete",
    }
    assert cli("gc", "--spec", project.spec_file)[0] == 0
    edited = submitted(cli, project, file)[1]
    assert reused(edited) == {"left": True, "right": False, "join": False}
    assert (edited["steps"][2]["why"], Path(edited["outputs"]["text"]).read_text()) == (
        "right has a new result",
        "a; $(b)\ntwo\n",
    )
    for words in (["--force"], ["--set=settings.force_rerun=true"]):
        assert reused(submitted(cli, project, file, *words)[1]) == dict.fromkeys(jobs, False)


def test_a_step_that_is_not_deterministic_runs_every_time_and_so_do_those_after_it(project, cli):
    clock = {
        "command": "date +%N > outputs/now",
        "is_deterministic": False,
        "outputs": {"artifacts": {"type": "uri_folder"}},
    }
    jobs = {
        "fixed": step("echo > ${{outputs.out}}"),
        "clock": {"component": clock},
        "after": step(
            "cp ${{inputs.x}}/outputs/now ${{outputs.out}}",
            inputs={"x": "${{parent.jobs.clock.outputs.artifacts}}"},
        ),
    }
    file = write_job(project, type="pipeline", jobs=jobs)

    assert submitted(cli, project, file)[0] == 0
    assert reused(submitted(cli, project, file)[1]) == {"fixed": True, "clock": False, "after": False}


@pytest.mark.parametrize("goes_on", [True, False])
def test_a_failed_pipeline_goes_on_from_its_finished_steps(project, cli, goes_on):
    mended, failed = project.folder / "mended", project.folder / "failed"
    jobs = {
        "first": step("echo > ${{outputs.out}}"),
        "shaky": step(
            f"[ -e '{mended}' ] || {{ touch '{failed}'; exit 3; }}; echo > ${{{{outputs.out}}}}",
            "first",
        ),
        "beside": step(
            f"until [ -e '{failed if goes_on else mended}' ]; do sleep 0.05; done; sleep 0.5", "first"
        ),
        "last": step("true", "shaky"),
    }
    file = write_job(
        project, type="pipeline", jobs=jobs, settings={} if goes_on else {"continue_on_step_failure": False}
    )

    code, refused, _ = submitted(cli, project, file)

    assert (code, "step shaky failed: its command exited with code 3" in refused["error"]) == (1, True)
    beside = "completed" if goes_on else "cancelled"
    assert statuses(project.workspace.jobs.list()[0]) == {
        "first": "completed",
        "shaky": "failed",
        "beside": beside,
        "last": "not_started",
    }
    mended.touch()
    assert reused(submitted(cli, project, file)[1]) == {
        "first": True,
        "shaky": False,
        "beside": goes_on,
        "last": False,
    }


def test_an_output_that_was_not_written_is_named(project, cli):
    file = write_job(project, type="pipeline", jobs={"idle": step("true"), "next": step("true", "idle")})

    assert "idle wrote no out" in submitted(cli, project, file)[1]["error"]


@pytest.fixture
def held(project, cli):
    """A pipeline whose second step waits for a file. Gives the file, the job, and that step's processes."""
    starts = project.folder / "starts"
    waits = f"echo $$ >> '{starts}'; until [ -e '{project.folder}/go' ]; do sleep 0.05; done"
    waits += "; echo > ${{outputs.out}}"
    jobs = {
        "first": step("echo > ${{outputs.out}}"),
        "slow": step(waits, "first"),
        "last": step("sh run.sh", "slow", code="src"),
    }
    (project.folder / "src").mkdir()
    (project.folder / "src/run.sh").write_text("true")
    file = write_job(project, type="pipeline", jobs=jobs)
    name = submitted(cli, project, file, "--no-wait")[1]["name"]
    eventually(
        lambda: (
            starts.exists()
            and starts.read_text()
            and statuses(project.workspace.jobs.get(name))["slow"] == "running"
        )
    )
    return file, name, lambda: [int(each) for each in starts.read_text().split()]


def kill_supervisor(project, name):
    folder = str(project.workspace.layout.job(name))
    (found,) = (each for each in psutil.process_iter(["cwd"]) if each.info["cwd"] == folder)
    os.kill(found.pid, signal.SIGKILL)
    eventually(lambda: project.workspace.jobs.get(name).status == "failed")


def test_a_killed_pipeline_takes_over_the_step_that_was_running(project, cli, held):
    file, name, started = held
    kill_supervisor(project, name)

    again = submitted(cli, project, file, "--no-wait")[1]["name"]
    eventually(lambda: statuses(project.workspace.jobs.get(again)).get("slow") == "running")
    assert cli("gc", "--spec", project.spec_file)[0] == 0
    (project.folder / "go").touch()
    eventually(lambda: project.workspace.jobs.get(again).finished)

    job = project.workspace.jobs.get(again)
    assert (job.status, [each.reused for each in job.steps], len(started())) == (
        "completed",
        [True, True, False],
        1,
    )


@pytest.mark.parametrize("killed", [False, True])
def test_cancelling_stops_every_step(project, cli, held, killed):
    _, name, started = held
    if killed:
        kill_supervisor(project, name)

    assert cli("job", "cancel", name, "--spec", project.spec_file)[0] == 0

    eventually(lambda: not psutil.pid_exists(started()[0]))
    assert [each.status for each in project.workspace.jobs.list()] == [
        "failed" if killed else "cancelled",
        "completed",
        "cancelled",
    ]


def test_a_sweep_step_passes_on_its_best_trial(project, cli):
    script = "log('fit', -abs(int(sys.argv[1]) - 2))\npathlib.Path(sys.argv[2]).write_text(sys.argv[1])"
    trial = {
        "code": "src",
        "command": "python main.py ${{inputs.x}} ${{outputs.out}}",
        "inputs": {"x": {"type": "integer"}},
        "outputs": {"out": {"type": "uri_file"}},
    }
    sweep = {
        "type": "sweep",
        "trial": trial,
        "sampling_algorithm": "grid",
        "search_space": {"x": {"type": "choice", "values": [1, 2, 3]}},
        "objective": {"primary_metric": "fit", "goal": "maximize"},
    }
    jobs = {"search": sweep, "show": step("echo best is $(cat ${{inputs.search}})", "search")}

    code, _, errors = submitted(cli, project, write_job(project, script, type="pipeline", jobs=jobs))

    assert (code, "[show] best is 2" in errors) == (0, True), errors


@pytest.mark.slow
def test_a_step_may_be_distributed(project, cli):
    ranks = {
        "command": "echo rank $RANK of $WORLD_SIZE",
        "distribution": {"type": "pytorch", "process_count_per_instance": 2},
    }

    code, _, errors = submitted(cli, project, write_job(project, type="pipeline", jobs={"ranks": ranks}))

    assert (code, "rank 0 of 2" in errors, "rank 1 of 2" in errors) == (0, True, True), errors


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The image")
def test_a_pipeline_that_was_built_in_python_runs_and_azures_sdk_takes_its_file(project, monkeypatch):
    from azure.ai.ml import Input, load_component
    from azure.ai.ml.dsl import pipeline

    import retrainer
    from retrainer.backends.azure.submission.sdk_jobs import submission_from
    from retrainer.backends.azure.submission.submit import load_sdk_job

    monkeypatch.chdir(project.folder)
    inputs = {
        "text": {"type": "uri_file"},
        "word": {"type": "string", "default": "007"},
        "loud": {"type": "boolean", "default": False},
    }
    command = "(tail -n 2 ${{inputs.text}}; echo ${{inputs.word}} ${{inputs.loud}}) > ${{outputs.out}}"
    add = load_component(
        write_job(project, name="add", command=command, inputs=inputs, outputs={"out": {"type": "uri_file"}})
    )

    @pipeline
    def inner(text: Input(type="uri_file")):
        return {"out": add(text=text, word="inner", loud=True).outputs.out}

    @pipeline(default_compute="cpu")
    def whole(text, loud=False):
        return {"result": inner(add(text=text, loud=loud).outputs.out).outputs.out}

    Path("start.txt").write_text("start\n")
    job = whole(Input(type="uri_file", path="start.txt"))

    first, second = retrainer.submit(job), retrainer.submit(job)

    assert Path(first.outputs["result"]).read_text() == "start\n007 False\ninner True\n"
    assert [[each.reused for each in result.steps] for result in (first, second)] == [[False] * 2, [True] * 2]
    file = submission_from(job)
    assert load_sdk_job(file.document, file.path).jobs.keys() == job.jobs.keys()
