"""`job submit` on the local workspace."""

import json
import shutil
import sys
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from importlib.util import find_spec
from pathlib import Path

import pytest

from retrainer.backends.local.gc import collect
from tests.job_files import LOGGING, submitted, write_job, write_sweep
from tests.project import grid

pytestmark = pytest.mark.usefixtures("warm_jobs")

HOSTILE = """a b; touch pwned $(touch pwned) "it's\""""


def test_a_job_gets_its_inputs_as_text_keeps_its_outputs_and_is_not_run_twice(anywhere, cli):
    (anywhere.folder / "parts").mkdir()
    (anywhere.folder / "parts/data.csv").write_text("part")
    script = """
        given, file, folder, out, *rest = sys.argv[1:]
        seen = [given, pathlib.Path(file).name, os.listdir(folder), rest, os.environ["GREETING"]]
        print("seen", json.dumps(seen))
        pathlib.Path(out, "made.txt").write_text("made")
        log("accuracy", 0.5)
    """
    file = write_job(
        anywhere,
        script,
        code="src",
        command="echo ${{name}} > outputs/name.txt\n"
        "python main.py ${{inputs.text}} ${{inputs.file}} ${{inputs.folder}} ${{outputs.checkpoints}} "
        "${{inputs.flags}} $[[--rate ${{inputs.rate}}]] $[[--on ${{inputs.on}}]]",
        inputs={
            "text": HOSTILE,
            "file": {"type": "uri_file", "path": "data.csv"},
            "folder": {"path": "./parts"},
            "flags": "--epochs 3",
            "rate": None,
            "on": True,
        },
        outputs={"checkpoints": None},
        environment_variables={"GREETING": "hello"},
        tags={"team": "ml"},
    )
    code, result, errors = submitted(cli, anywhere, file)
    seen = [HOSTILE, "data.csv", ["data.csv"], ["--epochs", "3", "--on", "True"], "hello"]
    assert (code, f"seen {json.dumps(seen)}" in errors) == (0, True)
    assert (result["step"], result["metrics"], result["reused"]) == ("job", {"accuracy": 0.5}, False)
    assert anywhere.workspace.jobs.get(result["name"]).tags["team"] == "ml"
    again = submitted(cli, anywhere, file)
    assert (again[1], "seen [" in again[2]) == (result | {"reused": True}, True)
    if anywhere.kind == "local":
        assert "The image library/python:latest cannot run locally, so the job gets this Python" in errors
        assert {each.kind for each in collect(anywhere.workspace, dry_run=False)} == {"data version", "code"}
        assert Path(result["outputs"]["checkpoints"], "made.txt").read_text() == "made"
        assert Path(result["outputs"]["default"], "name.txt").read_text().strip() == result["name"]
    (anywhere.folder / "parts/data.csv").write_text("changed")
    assert not submitted(cli, anywhere, file, "--no-wait")[1]["reused"]


def test_a_job_may_name_itself_once_and_a_failure_shows_its_log(project, cli):
    file = write_job(project, name="my_job_1", command="echo oh no; exit 3")
    code, result, errors = submitted(cli, project, file)
    assert (code, result["error"]) == (1, "Job my_job_1 failed: its command exited with code 3.")
    assert "oh no" in errors
    assert "registered" not in errors
    assert cli("job", "logs", "my_job_1", "--spec", project.spec_file)[1] == "oh no\n"
    code, result, _ = submitted(cli, project, file, "--set", "command=true")
    assert (code, "a name is used only once" in result["error"]) == (2, True)


def test_pip_install_alters_only_its_own_job(project, cli):
    (project.folder / "src").mkdir()
    # A package that is new, and another version of one that is installed.
    for name in ("brand_new", "pathspec"):
        with zipfile.ZipFile(project.folder / f"src/{name}-99-py3-none-any.whl", "w") as wheel:
            wheel.writestr(f"{name}/__init__.py", "WHOSE = 'the job'")
            wheel.writestr(
                f"{name}-99.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 99"
            )
            wheel.writestr(f"{name}-99.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
            wheel.writestr(f"{name}-99.dist-info/RECORD", "")
    before = Path(find_spec("pathspec").origin).read_bytes()
    command = """set -e
        pip install --user --no-index --no-deps *.whl
        python -c 'import brand_new, pathspec, psutil; print(brand_new.WHOSE, "and", pathspec.WHOSE)'
    """
    code, _, errors = submitted(cli, project, write_job(project, code="src", command=command))
    assert (code, "the job and the job" in errors) == (0, True)
    assert Path(find_spec("pathspec").origin).read_bytes() == before
    assert not [*Path(sys.prefix).glob("lib/*/site-packages/brand_new*"), *project.home.rglob("brand_new")]


def test_an_input_on_the_web_is_fetched_and_its_signature_is_kept_nowhere(project, cli):
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=project.folder)) as server:
        server.RequestHandlerClass.func.log_message = lambda *_: None
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/data.csv?sig=hunter2"
        file = write_job(
            project, command="head -1 ${{inputs.x}}", inputs={"x": {"type": "uri_file", "path": url}}
        )
        answers = [
            submitted(cli, project, file, *words)
            for words in ([], ["--dry-run"], ["--set", f"inputs.x={url.replace('data', 'gone')}"])
        ]
        server.shutdown()
    assert ([each[0] for each in answers], "usage,visits" in answers[0][2]) == ([0, 0, 2], True)
    assert "the server answered 404" in answers[2][1]["error"]
    stored = b"".join(path.read_bytes() for path in project.home.rglob("*") if path.is_file())
    assert "hunter2" not in f"{answers}{stored}"


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"type": "pipeline"}, "has no steps"),
        ({"type": "spark"}, "Spark jobs run only on Azure"),
        ({"type": "automl"}, "AutoML jobs run only on Azure"),
        ({"type": "amlcompute"}, "is not a job"),
        ({"comand": "true"}, "line 3: comand: unknown key. Did you mean 'command'?"),
        ({"command": "echo ${{inputs.y}}", "inputs": {"y": None}}, "nothing fills ${{inputs.y}}"),
        ({"command": "true", "inputs": {"x": {"path": "azureml:x@latest"}}}, "--set inputs.x.path=PATH"),
        ({"command": "true", "inputs": {"x": {"path": "gone"}}}, "gone, which does not exist"),
        ({"command": "true", "code": "gone"}, "code names"),
        ({"command": "true", "distribution": {"type": "mpi"}}, "not mpi. To try one process"),
    ],
)
def test_what_cannot_run_here_is_refused_by_name(project, cli, fields, message):
    code, result, _ = submitted(cli, project, write_job(project, **fields))
    assert (code, message in f"{result['error']} {result['remedy']}", project.workspace.jobs.list()) == (
        2,
        True,
        [],
    )


@pytest.mark.parametrize("workspace", ["local", "azure"])
def test_odd_log_bounds_and_an_invalid_sweep_need_no_code_or_login_to_be_found(project, cli, workspace):
    space = {"x": {"type": "loguniform", "min_value": 0.0001, "max_value": 0.1}}
    file = write_sweep(project, "", [1], search_space=space, sampling_algorithm="random")
    shutil.rmtree(project.folder / "src")
    code, result, errors = submitted(cli, project, file, "--dry-run", "--workspace", workspace)
    assert (code, len(result["obstacles"]), project.home.exists()) == (0, 1, False)
    assert "drawn from 1 to 1.11. For 0.0001 to 0.1, write -9.21 and -2.3." in errors
    code, result, _ = submitted(
        cli, project, file, "--set", "sampling_algorithm=bayesian", "--workspace", workspace
    )
    assert (code, "bayesian sampling takes only" in result["error"]) == (2, True)


SCRIPT = """
words = dict(zip(sys.argv[1::2], sys.argv[2::2]))
if "--iris-csv" in words:
    print("rows", len(open(words["--iris-csv"]).readlines()))
log("random_metric", float(words.get("--C", 0)))
log("training_f1_score", float(words.get("--C", 0)))
"""
IRIS = ["--set", "inputs.iris_csv.path=../../data.csv"]


@pytest.mark.parametrize(
    ("name", "words", "expected"),
    [
        ("basics/hello-world.yml", [], "hello world"),
        ("basics/hello-world-input.yml", [], "hello world 42"),
        ("basics/hello-world-output-data.yml", [], ""),
        ("basics/hello-iris-datastore-file.yml", IRIS, "rows 301"),
        ("basics/hello-sweep.yml", [], "trial 3 (B="),
        ("single-step/scikit-learn/iris/job.yml", IRIS, "rows 301"),
        (
            "single-step/scikit-learn/iris/job-sweep.yml",
            [*IRIS, "--set", "limits.max_total_trials=3"],
            "trial 2",
        ),
        pytest.param(
            "single-step/pytorch/cifar-distributed/job.yml",
            ["--set", "inputs.cifar.path=src"],
            "world of 2",
            marks=pytest.mark.soak,
        ),
    ],
)
def test_microsofts_examples_run_as_written(project, cli, shared_data, name, words, expected):
    (source := project.folder / "a/b/src").mkdir(parents=True)
    for script in ("main.py", "hello-iris.py", "hello-sweep.py"):
        (source / script).write_text(LOGGING + SCRIPT)
    (source / "train.py").write_text("import os; print('world of', os.environ['WORLD_SIZE'])")
    file = shutil.copy(shared_data.parent / "azure-yaml/jobs" / name, source.parent)
    code, result, errors = submitted(cli, project, file, *words)
    assert (code, expected in errors) == (0, True)
    if not expected:
        assert Path(result["outputs"]["hello_output"], "helloworld.txt").read_text() == "hello world\n"
    for trial in result["trials"]:
        assert trial["best"] == (trial["score"] == min(each["inputs"]["C"] for each in result["trials"]))


@pytest.mark.usefixtures("warm_jobs")
def test_a_choice_of_flags_is_pasted_and_a_distribution_inside_a_choice_is_refused(project, cli):
    file = write_sweep(project, "", ["--fast", "", "--epochs 3"])
    (project.folder / "src/main.py").write_text(f"{LOGGING}\nlog('accuracy', len(sys.argv) - 1)")
    assert [trial["score"] for trial in submitted(cli, project, file)[1]["trials"]] == [1, 0, 2]
    nested = {"name": "a", "rate": {"min_value": 0, "max_value": 1, "type": "uniform"}}
    code, refused, _ = submitted(cli, project, write_sweep(project, "", [nested]))
    assert (code, "distribution inside a choice" in refused["error"]) == (2, True)


def test_a_dry_run_of_a_pipeline_names_its_obstacle_and_succeeds(project, cli):
    code, shown, _ = submitted(
        cli, project, write_job(project, type="pipeline", jobs={"a": {"type": "spark"}}), "--dry-run"
    )

    assert (code, shown["type"], "only on Azure" in shown["obstacles"][0]) == (0, "pipeline", True)


@pytest.mark.parametrize(
    ("command", "script", "said"),
    [
        (
            "python main.py ${{inputs.x}}",
            "",
            "searches x, but the command reads ${{inputs.x}}, which is fixed",
        ),
        ("python main.py 7", "", "searches x, but the command never passes it"),
        ("python main.py ${{ search_space.x }}", "", None),
        ("python main.py 7", "os.environ['AZUREML_SWEEP_x']", None),
    ],
)
def test_a_searched_name_that_does_not_reach_the_command_is_warned_of(project, cli, command, script, said):
    file = write_sweep(project, script, [1, 2], trial={"code": "src", "command": command}, inputs={"x": 7})

    code, _, errors = submitted(cli, project, file, "--dry-run")

    assert (code, said in errors if said else "searches" not in errors) == (0, True)


def test_an_input_keeps_its_value_in_a_sweep_of_its_name_as_on_azure(project, cli):
    trial = {"code": "src", "command": "python main.py ${{inputs.x}}"}
    file = write_sweep(project, "log('accuracy', x)", [50, 200], trial=trial, inputs={"x": 100})

    assert [each["score"] for each in submitted(cli, project, file)[1]["trials"]] == [100, 100]


def test_a_spec_that_searches_what_its_command_never_takes_is_warned_of(project, cli):
    sweep = grid(0, 1)
    project.write_script(sweep=sweep | {"search_space": {"depth": {"type": "choice", "values": [1, 2]}}})

    code, _, errors = cli("plan", "--spec", project.spec_file)

    assert (code, "searches depth, but the command never passes it" in " ".join(errors.split())) == (0, True)
