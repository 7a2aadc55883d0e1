"""What every workspace must do. These use nothing that a real Azure workspace would lack."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from retrainer.core.errors import ChampionChangedError, JobError, UsageError
from retrainer.core.jobs.attempts import submit_or_attach
from retrainer.core.jobs.polling import wait_for_job
from retrainer.core.lifecycle.plan import make_plan
from retrainer.core.records import Run
from retrainer.core.workspace.store import Key
from retrainer.programs.common.files import LABELS_FILE
from tests.project import RULE_COMMAND, customers, eventually, grid
from tests.records import dataset, lineage, request

pytestmark = pytest.mark.usefixtures("warm_jobs")

LIVE = os.environ.get("RETRAINER_TEST_LIVE")
# A real job may have to wait for a node and an image.
PATIENCE = 3600 if LIVE else 120


def start(project, *overrides):
    return submit_or_attach(project.workspace.jobs, request(project, *overrides), Run("test"))


def finish(project, *overrides):
    return wait_for_job(project.workspace.jobs, start(project, *overrides)).job


def test_data_has_one_version_for_each_content(anywhere):
    resources = anywhere.workspace.resources
    foreseen = resources.preview_data(anywhere.spec(), None)
    first = dataset(anywhere)
    assert (foreseen.id, foreseen.reused, first.reused) == (first.id, False, False)
    anywhere.write_data(customers(seed=1))
    assert dataset(anywhere).version != first.version
    anywhere.write_data(customers())
    assert dataset(anywhere) == first.model_copy(update={"reused": True})
    labels = json.loads(resources.part(first, LABELS_FILE))
    assert (len(labels), set(labels)) == (first.holdout_rows, {"yes", "no"})
    assert json.loads(resources.schema(first))["features"] == ["usage", "visits", "plan"]


def test_a_folder_of_parts_splits_as_the_whole_file_does(anywhere):
    whole, rows, folder = dataset(anywhere), customers(), anywhere.folder / "parts"
    (folder / "later").mkdir(parents=True)
    rows[:100].to_csv(folder / "a.csv", index=False)
    rows[100:][rows.columns[::-1]].to_csv(folder / "later/b.csv", index=False)
    (folder / "_SUCCESS").touch()
    parts, resources = dataset(anywhere, "data.path=parts"), anywhere.workspace.resources
    assert json.loads(resources.part(parts, LABELS_FILE)) == json.loads(resources.part(whole, LABELS_FILE))
    (folder / ".hidden").touch()
    assert dataset(anywhere, "data.path=parts").reused
    rows.add_prefix("old ").to_csv(folder / "c.csv", index=False)
    with pytest.raises(Exception, match=r"c\.csv and a\.csv are parts of one table, but have different"):
        dataset(anywhere, "data.path=parts")


def test_environment_and_compute_are_the_same_when_asked_for_again(anywhere):
    resources, spec = anywhere.workspace.resources, anywhere.spec()
    first, again = resources.ensure_environment(spec), resources.ensure_environment(spec)
    assert (again.version, again.reused) == (first.version, True)
    assert resources.restore_environment(first).resolved == first.resolved
    compute = resources.ensure_compute(spec)
    assert compute == resources.preview_compute(spec)
    assert compute.name in [target.name for target in anywhere.workspace.resources.targets()]


def test_a_job_runs_once_with_its_inputs_as_text_and_keeps_what_it_made(anywhere):
    awkward = 'it\'s "a"; $(echo b) `c` *\n\\'
    anywhere.write_script("print(json.dumps(sys.argv[4:])); log('fit', 1); log('fit', 2); save(output, 0)")
    more = "${{inputs.a}} '${{ inputs.a }}' ${{inputs.b}} ${{inputs.c}} ${{inputs.d}} ${{inputs.e}}"
    inputs = {"threshold": 0, "a": awkward, "b": "", "c": 1.0, "d": None, "e": "no"}
    anywhere.write_spec(
        train={"code": "src", "command": f"{RULE_COMMAND} {more}", "inputs": inputs}, tags={"a": "b"}
    )
    jobs, wanted = anywhere.workspace.jobs, request(anywhere)
    with ThreadPoolExecutor(3) as pool:
        works = list(
            pool.map(lambda n: submit_or_attach(anywhere.workspace.jobs, wanted, Run(str(n))), range(3))
        )
    job = wait_for_job(jobs, works[0]).job
    assert [entry.name for entry in anywhere.jobs()] == [job.name]
    assert (job.status, job.has_model, job.metrics, job.parts) == (
        "completed",
        True,
        {"fit": 2},
        wanted.parts,
    )
    assert job.created <= job.ended.replace(microsecond=999999)
    assert not jobs.create(job.name, wanted)

    log, end = jobs.logs(job.name)
    assert json.dumps([awkward, awkward, "", "1.0", "None", "no"]) in log
    assert (jobs.logs(job.name, end), jobs.logs(job.name, -5)[0]) == (("", end), log[-5:])
    jobs.download(job.name, "model", anywhere.folder / "copy")
    assert (anywhere.folder / "copy/code/rule.py").exists()
    jobs.tag(job.name, {"seen": "yes"})
    jobs.cancel(job.name)
    after = anywhere.workspace.jobs.get(job.name)
    assert (after.status, after.tags["a"], after.tags["seen"]) == ("completed", "b", "yes")


def test_a_failure_gives_its_reason_and_log_and_the_retry_a_new_name(anywhere):
    anywhere.write_script("print('over quota, preempted'); sys.exit(3)")
    with pytest.raises(JobError, match="code 3") as failure:
        finish(anywhere)
    assert "over quota, preempted" in failure.value.log
    assert anywhere.workspace.jobs.get(anywhere.jobs()[0].name).failure.kind == "error"
    assert start(anywhere).job.name.endswith("-2")


def test_logs_are_live_and_cancel_ends_a_job(anywhere):
    anywhere.write_script("print('epoch 1'); time.sleep(3000)")
    jobs, work = anywhere.workspace.jobs, start(anywhere)
    eventually(lambda: "epoch 1" in jobs.logs(work.job.name)[0], PATIENCE)
    assert sum(target.running_jobs for target in anywhere.workspace.resources.targets()) >= 1
    jobs.cancel(work.job.name)
    job = jobs.get(work.job.name)
    assert (job.status, job.failure) == ("cancelled", None)


def test_the_workspace_itself_stops_a_job_at_its_timeout(anywhere, request):
    anywhere.write_script("print('epoch 1'); time.sleep(3000)")
    limit = 300 if LIVE else 2 if anywhere.kind == "local" else 60
    if limit == 60:
        request.getfixturevalue("azure").hurry = 30
    work = start(anywhere, f"train.limits.timeout={limit}")
    with pytest.raises(JobError, match=f"timeout of {limit} s") as failure:
        wait_for_job(anywhere.workspace.jobs, work)
    assert "epoch 1" in failure.value.log


def test_a_sweep_reports_every_trial_with_its_inputs(anywhere):
    body = """
    if threshold != 5: save(output, 0)
    log("fit", "NaN" if threshold == 3 else threshold)
    if threshold == 4: sys.exit("the cause")
    """
    anywhere.write_script(body, sweep=grid(1, 2.0, 3, 4, 5))
    trials = sorted(finish(anywhere).trials, key=lambda trial: trial.inputs["threshold"])
    assert [(repr(t.inputs["threshold"]), t.status, t.score, t.has_model) for t in trials] == [
        *(("1", "completed", 1, True), ("2.0", "completed", 2, True), ("3", "completed", None, True)),
        *(("4", "failed", None, False), ("5", "completed", 5, False)),
    ]
    assert "the cause" in anywhere.workspace.jobs.logs(trials[3].name)[0]
    with pytest.raises(UsageError, match="is a trial"):
        anywhere.workspace.jobs.cancel(trials[0].name)


def test_a_sweep_whose_trials_all_fail_has_failed(anywhere):
    anywhere.write_script("sys.exit('the cause')", sweep=grid(1, 2))
    with pytest.raises(JobError, match=r"every trial failed.*code 1") as failure:
        finish(anywhere)
    assert "the cause" in failure.value.log


@pytest.mark.parametrize("name", ["nothing-1", "../..", "", "a-1_0"])
def test_an_unknown_job_is_none(anywhere, name):
    jobs = anywhere.workspace.jobs
    assert jobs.get(name) is None
    for action in (jobs.logs, jobs.cancel):
        with pytest.raises(UsageError, match="no job called"):
            action(name)


def test_a_model_is_registered_once_and_only_after_the_champion_that_it_beat(anywhere):
    anywhere.write_script()
    anywhere.workspace.connect(anywhere.spec())
    works = [start(anywhere, f"train.inputs.threshold={n}") for n in range(3)]
    first, *rivals = (
        lineage(dataset(anywhere), wait_for_job(anywhere.workspace.jobs, work).job.name) for work in works
    )
    models, name = anywhere.workspace.models, anywhere.name
    assert models.versions(name) == []
    version = models.add(name, first, after=None)
    assert (version.version, version.lineage) == (1, first)
    assert models.add(name, first, after=None) == version

    def race(rival):
        try:
            return anywhere.workspace.models.add(name, rival, after=1).lineage
        except ChampionChangedError:
            return None

    with ThreadPoolExecutor(2) as pool:
        (winner,) = filter(None, pool.map(race, rivals))
    assert [each.lineage for each in models.versions(name)] == [first, winner]
    assert "> 0.0" in (models.fetch(version) / "code/rule.py").read_text()


@pytest.mark.usefixtures("prefect_server")
def test_the_lifecycle_registers_the_best_trial_and_then_keeps_it(anywhere, cli):
    body = "log('fit', -abs(threshold - 0.1)); save(output, threshold)"
    anywhere.write_script(body, threshold=3, sweep=grid(-1, 0.1, 1))
    planned = make_plan(anywhere.workspace, anywhere.spec())
    first = anywhere.run()
    assert [job.name for job in first.jobs[:2]] == [
        step.name for step in planned.steps if step.step in ("train", "sweep")
    ]
    (version,) = anywhere.versions()
    assert (first.outcome, version.lineage.inputs) == ("promoted", {"threshold": 0.1})
    assert version.lineage.source == next(trial.name for trial in first.trials if trial.best)
    assert "> 0.1" in (first.model.path / "code/rule.py").read_text()

    again = anywhere.run()
    assert (again.outcome, all(job.reused for job in again.jobs)) == ("unchanged", True)
    worse = anywhere.run("sweep=null")
    assert (worse.outcome, worse.champion) == ("kept", first.challenger)
    assert anywhere.run("sweep=null").outcome == "unchanged"
    assert (len(anywhere.jobs()), len(anywhere.versions())) == (4, 1)
    code, listed, _ = cli("job", "list", "--json", "--spec", anywhere.spec_file)
    assert (code, {job["name"] for job in json.loads(listed)} >= {job.name for job in first.jobs}) == (
        0,
        True,
    )


def test_the_store_keeps_bytes_by_owner_and_the_first_to_create_a_file_stands(anywhere):
    store, folder = anywhere.workspace.store, Key("approvals", anywhere.name)
    assert (store.get(folder / "a"), store.list(folder)) == (None, {})
    with anywhere.workspace.in_use(), ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda content: store.create(folder / "a", content), [b"one", b"two", b"six"]))
        first, before = store.get(folder / "a"), store.list(folder)
        store.create(folder / "a", b"late")
        assert store.get(folder / "a") == first in (b"one", b"two", b"six")
        store.put(folder / "a", b"replaced")
        store.put(folder / "below/b", anywhere.data_file)
    assert [store.get(folder / name) for name in store.list(folder)] == [
        b"replaced",
        anywhere.data_file.read_bytes(),
    ]
    assert store.list(folder)["a"].version != before["a"].version
    assert store.list(Key("approvals", "other")) == store.list(Key("monitor", anywhere.name)) == {}
    for _ in range(2):
        store.delete(folder / "a")
    assert list(store.list(folder)) == ["below/b"]
