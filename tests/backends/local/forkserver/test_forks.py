"""Work that is forked gives what a fresh process gives. None of these uses the tests' own warm server."""

import gzip
import json
import os
import signal
import sys

import mlflow.sklearn
import numpy as np
import psutil
import pytest

from retrainer.backends.local.forkserver import client
from retrainer.backends.local.forkserver.forks import script_obstacle
from retrainer.backends.local.forkserver.mlflow_requirements_patch import share_inferences
from retrainer.backends.local.mlflow_store.registry_sql import entries
from retrainer.core.errors import TransientError, UsageError
from retrainer.core.records import Asset
from retrainer.core.registry.manual_promotion import promote
from retrainer.core.spec import load_spec
from tests.backends.local.supervision.test_jobs import finish, start
from tests.job_files import submitted, write_sweep
from tests.project import customers, eventually, is_gone
from tests.trainers import need_framework

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")


@pytest.mark.parametrize(
    ("command", "files", "obstacle"),
    [
        ("python main.py --data ${{ inputs.data }} --name 'a b'\n", {}, None),
        ("python3 -u main.py", {}, None),
        ("python -m pkg.run", {"pkg/run.py": ""}, None),
        *(
            (command, {}, "the command is more")
            for command in (
                *(
                    "python main.py > log",
                    "cd . && python main.py",
                    "python main.py $HOME",
                    "python main.py *",
                ),
                *("A=1 python main.py", "python -O main.py", "python main.py\nls", "python absent.py"),
                *("python -m pip install x", "python ${{inputs.file}}", "python main.py 'open", "python"),
            )
        ),
        ("python -m json", {"json.py": ""}, "the command is more"),
        ("python main.py", {"matplotlibrc": ""}, "working directory"),
    ],
)
def test_a_script_starts_cold_where_a_fork_could_differ(tmp_path, command, files, obstacle):
    for name, text in ({"main.py": "import sklearn"} | files).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    found = script_obstacle(command, tmp_path)
    assert found is None if obstacle is None else obstacle in found


OBSERVANT = """
    import atexit, gzip, pickle, subprocess, threading
    # Importing scikit-learn sets variables, and a fork always has it imported.
    import numpy, pandas, sklearn, threadpoolctl
    import beside

    class Own:
        pass

    print(json.dumps({
        "forked": "mlflow" in sys.modules,
        "drawn": numpy.random.rand(),
        "name": __name__,
        "argv": sys.argv,
        "file": os.path.relpath(__file__),
        "pickles": type(pickle.loads(pickle.dumps(Own()))) is Own,
        "touched": hasattr(pandas, "touched"),
        "threads": sorted({pool["num_threads"] for pool in threadpoolctl.threadpool_info()}),
        "overlaid": subprocess.getoutput(f"'{sys.executable}' -c 'import sys; print(sys.prefix)'")
        == os.environ["VIRTUAL_ENV"],
        "prefix": sys.prefix == os.environ["VIRTUAL_ENV"],
        "builtins": type(__builtins__).__name__,
        "utf8": sys.flags.utf8_mode,
        "variables": sorted(os.environ.keys() - {"_", "SHLVL", "PWD", "RETRAINER_COLD", "LC_CTYPE"}),
    }))
    pandas.touched = True
    left_open, zipped = open("outputs/open.txt", "w"), gzip.open("outputs/open.gz", "wt")
    left_open.write("kept")
    zipped.write("kept")
    beside.file.write("kept")
    atexit.register(lambda: print("at exit"))
    threading.Timer(0.2, lambda: (print("late"), log("accuracy", x))).start()
    if x == 2:
        sys.exit("given up")
    1 / (x - 3)
"""


@pytest.mark.integration
@pytest.mark.slow
def test_a_forked_script_starts_and_ends_as_a_fresh_process_does(project, cli, monkeypatch):
    file = write_sweep(project, OBSERVANT, [1, 2, 3], {"max_concurrent_trials": 2})
    (project.folder / "src/beside.py").write_text("file = open('outputs/beside.txt', 'w')")
    # An earlier test's SDK leaves this, and the socket guard removes it from each fresh process.
    monkeypatch.delenv("AZUREML_CURRENT_CLOUD", raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    seen = {}
    for cold in ("0", "1"):
        monkeypatch.setenv(client.COLD_VARIABLE, cold)
        trials = submitted(cli, project, file, "--force")[1]["trials"]
        assert [trial["status"] for trial in trials] == ["completed", "failed", "failed"]
        logs = [project.workspace.jobs.logs(trial["name"])[0].splitlines() for trial in trials]
        facts = [json.loads(log.pop(0)) for log in logs]
        assert [each.pop("forked") for each in facts] == [cold == "0"] * 3
        assert len({each.pop("drawn") for each in facts}) == 3
        assert all(set(each.pop("threads")) <= {1, 3} for each in facts)
        kept = project.workspace.layout.job(trials[0]["name"]) / "outputs/files"
        assert [(kept / name).read_text() for name in ("open.txt", "beside.txt")] == ["kept"] * 2
        assert gzip.decompress((kept / "open.gz").read_bytes()) == b"kept"
        seen[cold] = facts, [[line for line in log if "File " not in line] for log in logs]
    assert seen["0"] == seen["1"]
    assert seen["0"][1][1] == ["given up", "late", "at exit"]
    assert (seen["0"][0][2]["touched"], seen["0"][0][2]["overlaid"]) == (False, True)


@pytest.mark.slow
def test_trials_with_openmp_match_cold_ones_and_an_outdone_one_can_be_promoted(project, monkeypatch):
    project.write_data(rows := customers(1500))
    space = {"max_iter": {"type": "choice", "values": [30, 2]}}
    sweep = {
        "sampling_algorithm": "grid",
        "search_space": space,
        "limits": {"max_concurrent_trials": 1, "trial_timeout": 600},
    }
    project.write_spec(sweep=sweep | {"objective": {"primary_metric": "log_loss"}})
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    warm = finish(project)
    assert [(trial.has_model, trial.outdone) for trial in warm.trials] == [(True, False), (False, True)]
    runs = [project.mlflow.get_run(trial.run_id) for trial in warm.trials]
    assert [(run.info.status, run.data.params["max_iter"]) for run in runs] == [
        ("FINISHED", n) for n in ("30", "2")
    ]
    version, _ = promote(project.workspace, project.spec(), warm.trials[1].name)
    assert (version.lineage.source, version.lineage.inputs) == (warm.trials[1].name, {"max_iter": 2})
    assert project.workspace.jobs.request(version.lineage.refitted_by).timeout == 600

    # The other way round, so that both save their models.
    monkeypatch.setenv(client.COLD_VARIABLE, "1")
    cold = finish(project, "sweep.search_space.max_iter.values=[2, 30]")
    assert [trial.score for trial in cold.trials] == [trial.score for trial in reversed(warm.trials)]
    best, worst, *fresh = (
        mlflow.sklearn.load_model(
            project.workspace.layout.asset(Asset(kind="model", id=trial.name))
        ).predict_proba(rows)
        for trial in (*warm.trials, *cold.trials)
    )
    assert np.array_equal([worst, best], fresh)


@pytest.mark.soak
def test_the_server_is_shared_replaced_when_dead_and_not_needed_by_a_job(project, monkeypatch):
    starts, go = project.write_held_script()
    server = client.call(os.getppid)
    work = start(project)
    assert client.call(os.getppid) == server
    with pytest.raises(UsageError, match="no spec"):
        client.call(load_spec, project.folder / "absent.yaml")
    with pytest.raises(TransientError, match="killed"):
        client.call(signal.raise_signal, signal.SIGKILL)
    eventually(starts)
    os.kill(server, signal.SIGKILL)
    eventually(lambda: is_gone(server))
    go.touch()
    assert (finish(project).name, len(starts())) == (work.job.name, 1)
    assert (second := client.call(os.getppid)) != server
    client.stop()
    assert not psutil.pid_exists(second)


def test_only_models_of_the_same_packages_share_their_requirements(tmp_path, monkeypatch):
    need_framework("xgboost")
    from sklearn.linear_model import Ridge
    from sklearn.tree import DecisionTreeRegressor
    from xgboost import XGBRegressor

    asked = []
    monkeypatch.setattr(
        mlflow.models, "infer_pip_requirements", lambda *_, **__: asked.append(1) or [f"n{len(asked)}"]
    )
    (code := tmp_path / "code").mkdir()
    (code / "own_ridge.py").write_text("from sklearn.linear_model import Ridge\nclass Own(Ridge): pass")
    monkeypatch.syspath_prepend(code)
    from own_ridge import Own

    share_inferences(tmp_path / "known", code)
    found = []
    for number, model in enumerate(
        [Ridge(1), Ridge(2), XGBRegressor(n_estimators=1), DecisionTreeRegressor(), Own(1), Own(2)]
    ):
        fitted = model.fit([[0], [1]], [0, 1])
        mlflow.sklearn.save_model(fitted, tmp_path / str(number), serialization_format="cloudpickle")
        lines = (tmp_path / f"{number}/requirements.txt").read_text().split()
        found += [line for line in lines if line[1:].isdecimal()]
    assert found == ["n1", "n1", "n2", "n1", "n3", "n4"]


@pytest.mark.usefixtures("warm_jobs")
def test_the_registry_reads_as_mlflows_client_does(project):
    project.workspace.connect(project.spec())
    store = project.mlflow
    for name in ("churn", "Churn2"):
        store.create_registered_model(name)
        for number in range(11):
            store.create_model_version(name, f"file:///{name}/{number}", tags={"n": str(number), "é": "'"})
    store.delete_model_version("churn", "2")
    store.transition_model_version_stage("churn", "3", "Archived")
    store.set_registered_model_alias("churn", "champion", "10")
    theirs = [
        store.get_model_version("churn", v.version) for v in store.search_model_versions("name = 'churn'")
    ]
    assert [tuple(vars(entry).values()) for entry in entries(project.workspace.layout, "churn")] == sorted(
        (int(each.version), each.source, each.creation_timestamp, each.tags, each.aliases) for each in theirs
    )
    assert len(theirs) == 10


@pytest.mark.slow
def test_only_the_final_leader_of_a_sweep_is_refitted(project):
    space = {"C": {"type": "choice", "values": [0.001, 0.01, 3, 0.1]}}
    sweep = {"sampling_algorithm": "grid", "search_space": space, "objective": {"primary_metric": "log_loss"}}
    project.write_spec(train={"inputs": {"model": "linear"}}, sweep=sweep)
    job = finish(project)
    assert [(each.has_model, each.outdone) for each in job.trials] == [(n == 2, n != 2) for n in range(4)]
    logs = [project.workspace.jobs.logs(each.name)[0] for each in job.trials]
    assert [log.count("Refitting on all") for log in logs] == [0, 0, 1, 0]
    saved = project.workspace.layout.asset(Asset(kind="model", id=job.trials[2].name))
    assert mlflow.sklearn.load_model(saved)[-1].C == 3
    assert project.mlflow.get_run(job.trials[2].run_id).data.metrics["log_loss"] == job.trials[2].score
