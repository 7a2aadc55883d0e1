"""A script is forked or not by what it does, and either way gives what a fresh process gives."""

import json
import sys
import zipfile

import pytest

from retrainer.backends.local.forkserver.client import COLD_VARIABLE
from tests.job_files import submitted, write_job, write_sweep

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks"),
    pytest.mark.usefixtures("warm_jobs"),
]

# NumPy reads the variable once, as it is imported. The first word makes the script worth a fork.
REPORT = """
"sklearn"
import numpy
print(json.dumps({"forked": "mlflow" in sys.modules, "huge": numpy._core.multiarray._get_madvise_hugepage()}))
"""
NAME = "NUMPY_MADVISE_HUGEPAGE"
LATE = "while time.process_time() < 1.1: pass\n"
SETTERS = {
    "wrapped": f'os.environ[\n    "{NAME}"\n] = "0"',
    "helper module": f'import settings\nsettings.put("{NAME}", "0")',
    "update": f'os.environ.update({NAME}="0")',
    "name built at run time": 'getattr(os, "envi" + "ron")["_".join(["NUMPY", "MADVISE", "HUGEPAGE"])] = "0"',
    "library": f'import dotenv, io\ndotenv.load_dotenv(stream=io.StringIO("{NAME}=0"), override=True)',
}


@pytest.fixture
def run(project, cli, monkeypatch):
    """Submits a script, and gives the last line of its log as JSON, and the lines before it."""
    monkeypatch.setenv(NAME, "1")

    def submit(script, **files):
        file = write_job(project, script, code="src", command="python main.py")
        for name, text in files.items():
            (path := project.folder / "src" / f"{name}.py").parent.mkdir(exist_ok=True)
            path.write_text(text)
        code, job, errors = submitted(cli, project, file, "--force")
        assert code == 0, errors
        *before, last = project.workspace.jobs.logs(job["name"])[0].splitlines()
        return json.loads(last), before

    return submit


@pytest.mark.parametrize("setter", SETTERS.values(), ids=SETTERS)
def test_a_variable_that_is_set_before_an_import_reaches_the_library(run, setter):
    seen, log = run(setter + REPORT, settings="from os import environ as held\nput = held.__setitem__")
    assert seen == {"forked": False, "huge": False}
    assert log == [f"Starting again in a fresh process, since the code sets {NAME}."]


@pytest.mark.parametrize(
    "importer", ["import numpy", "import importlib; importlib.import_module('numpy.fft')"]
)
def test_a_variable_that_is_set_late_ends_the_fork_only_at_the_import(run, importer):
    seen, log = run(f"{LATE}{SETTERS['wrapped']}\nprint('set')\n{importer}\nprint('imported'){REPORT}")
    assert seen == {"forked": False, "huge": False}
    again = f"Starting again in a fresh process, since the code sets {NAME} before it imports numpy."
    assert log == ["set", again, "set", "imported"]


def test_code_that_has_started_again_starts_cold_the_next_time(run):
    logs = [run(SETTERS["wrapped"] + REPORT)[1] for _ in range(2)]
    assert [len(log) for log in logs] == [1, 0]


def test_a_variable_that_a_child_sets_after_the_training_keeps_the_fork(run):
    child = f"if not os.fork():\n    os.environ.update({NAME}='0')\n    os._exit(0)\nos.wait()"
    assert run(f"{LATE}{child}{REPORT}") == ({"forked": True, "huge": True}, [])


def test_putenv_reaches_a_library_that_is_written_in_c(run):
    """Python's own os.environ does not show it."""
    script = """os.putenv("OPENBLAS_CORETYPE", "Nehalem")
"sklearn"
import numpy, threadpoolctl
print(json.dumps([each.get("architecture") for each in threadpoolctl.threadpool_info()]))
"""
    forked, log = run(script)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(COLD_VARIABLE, "1")
        assert (forked, []) == run(script)
    assert "sets OPENBLAS_CORETYPE" in log[0]


@pytest.mark.parametrize(
    "script",
    [
        f'import numpy\n{LATE}os.environ["{NAME}"] = "0"',
        f'os.environ["{NAME}"] = "1"',
        f'if len(sys.argv) > 1:\n    os.environ["{NAME}"] = "0"  # pip install numpy',
        'os.environ["PYTHONHASHSEED"] = "7"',
        'import mlflow\nmlflow.set_tracking_uri(os.environ["MLFLOW_TRACKING_URI"] + "/")',
        "import xgboost",
    ],
    ids=[
        "late and after the import",
        "to its own value",
        "never",
        "the hash seed",
        "by MLflow",
        "by XGBoost",
    ],
)
def test_a_variable_that_changes_no_import_keeps_the_fork(run, script):
    assert run(script + REPORT) == ({"forked": True, "huge": True}, [])


@pytest.mark.parametrize(
    ("script", "file"),
    [("", "pandas"), ("getattr(sys, 'pa' + 'th').insert(0, 'lib')", "lib/pandas")],
    ids=["beside the script", "on a path that it adds"],
)
def test_its_own_module_wins_over_a_loaded_library_of_that_name(run, script, file):
    seen, _ = run(f"{script}\nimport pandas\nprint(json.dumps(pandas.WHOSE))", **{file: "WHOSE = 'mine'"})
    assert seen == "mine"


@pytest.mark.slow
@pytest.mark.parametrize(("package", "forked"), [("brand_new", True), ("pandas", False)])
def test_a_package_that_it_installs_is_the_one_that_it_imports(project, run, package, forked):
    (project.folder / "src").mkdir()
    with zipfile.ZipFile(project.folder / f"src/{package}-99-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{package}/__init__.py", "WHOSE = 'mine'")
        wheel.writestr(
            f"{package}-99.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {package}\nVersion: 99"
        )
        wheel.writestr(f"{package}-99.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr(f"{package}-99.dist-info/RECORD", "")
    (project.folder / "src/setup.sh").write_text("pip install -q --no-index --no-deps *.whl")
    script = f"os.system('sh setup.sh')\nimport {package}\n"
    assert run(script + f"print(json.dumps([{package}.WHOSE, 'mlflow' in sys.modules]))")[0] == [
        "mine",
        forked,
    ]


def test_a_trial_that_starts_again_finds_nothing_of_its_fork_and_later_trials_start_cold(project, cli):
    script = f"""
        with open("outputs/starts", "a") as file:
            print("forked" if "mlflow" in sys.modules else "cold", file=file)
        log("early", x)
        if x == 2:
            os.environ["{NAME}"] = "0"
        import numpy
        log("accuracy", x)
    """
    file = write_sweep(project, script, [1, 2, 3], {"max_concurrent_trials": 1})
    trials = project.workspace.jobs.get(submitted(cli, project, file)[1]["name"]).trials
    assert [(trial.status, trial.score) for trial in trials] == [("completed", n) for n in (1, 2, 3)]
    folders = [project.workspace.layout.job(trial.name) for trial in trials]
    assert [(each / "outputs/files/starts").read_text().split() for each in folders] == [
        ["forked"],
        ["cold"],
        ["cold"],
    ]
    assert ["Starting again" in (each / "log.txt").read_text() for each in folders] == [False, True, False]
    assert [len(project.mlflow.get_metric_history(each.run_id, "early")) for each in trials] == [1, 1, 1]
    runs = project.mlflow.search_runs([project.mlflow.get_run(trials[0].run_id).info.experiment_id])
    assert [run.info.status for run in runs] == ["FINISHED"] * 4
