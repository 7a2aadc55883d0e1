"""What a release stored opens whole today, and today's commands answer as the release's did.

The release makes its state once for each workspace. Each test passes alone, but those that change the
champion come last, since the ones before compare with what the release left.
"""

import json
import re
import shutil
import signal
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import pytest
import requests
from prefect import get_client
from prefect.client.schemas.filters import DeploymentFilter
from prefect.exceptions import ObjectNotFound
from prefect.flows import load_flow_from_entrypoint

from tests.inbox import Inbox
from tests.project import Project, customers, eventually, is_gone
from tests.promises.releases import Released, Today, differences, docs_of
from tests.trainers import need_framework

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("promises")]

NAME = "upgraded"
FLOWS = ("retrain", "score-batch")
ROWS = customers(1000)
# One split of one tree. The trials tie, so locally the second saves no model.
STUMP = [
    "--set=train.inputs={model: gradient_boosting, max_iter: 1, max_depth: 1}",
    "--set=sweep.search_space.learning_rate={type: choice, values: [0.2, 0.3]}",
    "--set=sweep.sampling_algorithm=grid",
    "--set=sweep.limits.max_concurrent_trials=1",
]
LAKE = "--set=data.path=azureml://datastores/lake/paths/customers.csv"
# Loses to any champion.
HOPELESS = ["--set=train.inputs={model: gradient_boosting, max_iter: 1, min_samples_leaf: 5000}"]
RECORDS = [{"usage": 0.5, "visits": 3, "plan": "pro"}, {"usage": -1.0, "visits": None, "plan": "new"}]
TABLE = {"columns": list(RECORDS[0]), "data": [list(each.values()) for each in RECORDS]}
BODIES = {
    "azure": {"input_data": TABLE | {"index": [7, 8]}},
    "probabilities": {"input_data": TABLE, "params": {"probabilities": True}},
    "split": {"dataframe_split": TABLE},
    "records": {"dataframe_records": RECORDS},
    "instances": {"instances": RECORDS},
    "inputs": {"inputs": RECORDS},
    "csv": "usage,visits,plan\n0.5,3,pro\n",
    "a column short": {"dataframe_records": [{"visits": 3}]},
}
OWN_FLOW = """
import json
from prefect import flow
from retrainer import tasks
from retrainer.core.spec import load_spec
from retrainer.flows import retrain

@flow
def own():
    spec = load_spec("retrainer.yaml")
    connection = tasks.connect(spec)
    data = tasks.register_data(connection, spec)
    environment = tasks.build_environment(connection, spec)
    compute = tasks.ensure_compute(connection, spec)
    training = tasks.submit_training(connection, spec, data, environment, compute)
    sweep = tasks.run_sweep(connection, spec, data, training)
    result = tasks.register_model(connection, spec, tasks.gate(connection, spec, data, training, sweep))
    return [training.job.name, training.job.metrics, result.outcome, result.model.version]

print(json.dumps([own(), retrain("retrainer.yaml").outcome]))
"""
only_local = pytest.mark.parametrize("stored", ["local"], indirect=True)
azure_in_soak = pytest.mark.parametrize(
    "stored", ["local", pytest.param("azure", marks=[pytest.mark.azure, pytest.mark.soak])], indirect=True
)


@pytest.fixture(scope="module")
def today(prefect_server, warm_variables):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in warm_variables.items():
            patch.setenv(name, value)
        yield (code := Today())
        code.stop()


@pytest.fixture(scope="module")
def released(release, release_source, today, tmp_path_factory):
    code = Released(release_source(release), tmp_path_factory.mktemp("witness") / "log")
    yield code
    code.stop()
    assert code.loaded()


@pytest.fixture(scope="module")
def receiver():
    with Inbox() as inbox:
        yield inbox
        inbox.shutdown()


@pytest.fixture(scope="module")
def local_state(released, receiver, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("local") / "my projét", name=NAME)
    try:
        made = make_state(released, project, receiver, STUMP)
        made.routes = routes(released.source, made.deployed["online"])
        made.own_flow = released.program(project, OWN_FLOW)
        made.pid = int(next(project.home.glob("endpoints/online/*/server.pid")).read_text())
        with serving(released, project) as made.links:
            eventually(lambda: [run for run in flow_runs() if run.state.is_final()], pause=0.5)
        made.deployments = [deployment(flow) for flow in FLOWS]
        made.service_files = service_files(project)
        made.copy = shutil.copytree(project.folder, project.folder.with_name("copy"), symlinks=True)
        yield made
    finally:
        project.stop()
        with get_client(sync_client=True) as client:
            for flow in FLOWS:
                with suppress(ObjectNotFound):
                    client.delete_deployment(deployment(flow).id)


@pytest.fixture(scope="module")
def azure_state(released, receiver, stand_in, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("azure") / "my projét", "azure", NAME)
    workspace = stand_in.new_workspace()
    # The release took a job's times from its properties, so only there can its answers be compared.
    workspace.lists_times = True
    workspace.storage.put(workspace.container("lake"), "customers.csv", ROWS.to_csv(index=False).encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("REQUESTS_CA_BUNDLE", str(stand_in.certificate))
        patch.setenv("no_proxy", "127.0.0.1")
        try:
            made = make_state(released, project, receiver, [*STUMP, LAKE], azure=workspace.coordinates)
            made.azure = workspace
            yield made
        finally:
            for job in [job for job in workspace.jobs.values() if job.parent is None]:
                job.cancelled = True
                job.thread.join()
            for endpoint in workspace.endpoints["online"].values():
                endpoint.close()
    assert not workspace.bugs, workspace.bugs[0]


@pytest.fixture(params=["local", pytest.param("azure", marks=pytest.mark.azure)])
def stored(request, released):
    """A project as the release left it, with what the release said of it."""
    return request.getfixturevalue(f"{request.param}_state")


def make_state(released, project, receiver, first, **sections):
    """Version 1 has had a sweep, version 2 is far better, and version 3 is a rollback to the first."""
    project.write_data(ROWS)
    customers(20, seed=1).drop(columns="churn").to_csv(project.folder / "new.csv", index=False)
    job = {"command": "echo hello", "environment": {"image": "python"}, "experiment_name": "greeting"}
    (project.folder / "job.yml").write_text(json.dumps(job))
    project.write_spec(train={"inputs": {"model": "linear"}}, notify={"webhook": receiver.url}, **sections)
    receiver.received.clear()
    made = SimpleNamespace(project=project, recipes={"swept": first, "plain": [], "turned down": HOPELESS})
    made.runs = {name: released(project, "run", *made.recipes[name]) for name in ("swept", "plain")}
    made.rollback = released(project, "model", "rollback")
    project.change_spec(
        deploy={"online": True, "batch": {"input": "new.csv", "output": "scores"}},
        triggers={"cron": "0 3 29 2 *", "new_data": {"settle_seconds": 0.2}},
    )
    made.runs["turned down"] = released(project, "run", *HOPELESS)
    assert [run["outcome"] for run in made.runs.values()] == ["promoted", "promoted", "kept"]
    made.news = {body["event"]: body for _, body in receiver.received}
    made.deployed = released(project, "deploy")
    made.answers = answers(made.deployed["online"])
    made.submitted = released(project, "job", "submit", "-f", "job.yml")
    made.predictions = predictions(released, project)
    made.other_json = other_json(released, project, made)
    made.models, made.jobs = (released(project, each, "list") for each in ("model", "job"))
    return made


def predictions(code, project):
    ways = {"champion": [], "earlier": ["--version=2"], "batch": ["--batch"]}
    return {way: code(project, "predict", "new.csv", *words) for way, words in ways.items()}


def other_json(code, project, made):
    """What the commands print that no other test compares. None changes the workspace."""
    job = made.runs["plain"]["source"]
    commands = [
        "plan --force",
        "inspect",
        "init data.csv --target churn --force --spec drafted.yaml",
        "predict new.csv -o out.csv",
        f"job logs {job}",
        f"job cancel {job}",
        "job submit -f job.yml --dry-run",
        "compute list",
        "compute ensure",
        "gc --dry-run",
        *(["export exported --force"] if project.kind == "azure" else []),
    ]
    found = {command: code(project, *command.split()) for command in commands}
    return found | {"a mistake": code(project, "model", "promote", "absent", exit_code=2)}


def reply_to(method, url, body, key):
    """A refusal's message is for people, so only its keys count."""
    is_text = isinstance(body, str)
    headers = {
        "Authorization": f"Bearer {key}",
        "Content-Type": "text/csv" if is_text else "application/json",
    }
    reply = requests.request(
        method, url, data=body if is_text else json.dumps(body), headers=headers, timeout=120
    )
    return [reply.status_code, reply.json() if reply.ok else dict.fromkeys(reply.json())]


def answers(online):
    # The stand-in passes on only JSON.
    bodies = {name: body for name, body in BODIES.items() if name != "csv" or "https" not in online["url"]}
    return {name: reply_to("POST", online["url"], body, online["key"]) for name, body in bodies.items()}


def routes(source, online):
    """What each route that the release's docs name says, with the key and without."""
    base, found = online["url"].rpartition("/")[0], {}
    named = re.findall(r"`(GET|POST) (/\w+)`(?: \((?:also|or) `(/\w+)`\))?", docs_of(source))
    for method, *paths in named:
        for path in filter(None, paths):
            keys = (online["key"], "wrong")
            found[path] = [reply_to(method, base + path, BODIES["azure"], key) for key in keys]
    return found


@contextmanager
def serving(code, project):
    """Yields what `serve` prints once it is ready."""
    log = project.folder.parent / f"{uuid.uuid4().hex}.log"
    process = code.start(project, "serve", "--no-mlflow", log=log)
    try:
        links = re.compile(r'(?s)\{\s*"links".*?\]\s*\}')
        eventually(lambda: links.search(log.read_text()) or process.poll() is not None)
        assert process.poll() is None, log.read_text()
        yield json.loads(links.search(log.read_text())[0])
    finally:
        process.send_signal(signal.SIGTERM)
        process.wait()


def deployment(flow):
    with get_client(sync_client=True) as client:
        return client.read_deployment_by_name(f"{flow}/{NAME}")


def flow_runs():
    """Without those that the schedule has set for years ahead."""
    with get_client(sync_client=True) as client:
        runs = client.read_flow_runs(deployment_filter=DeploymentFilter(name={"any_": [NAME]}))
    return [run for run in runs if not run.auto_scheduled]


def service_files(project):
    return [json.loads((project.home / f"service/{NAME}{end}.json").read_text()) for end in ("", ".batch")]


def job_names(today, project):
    return [job["name"] for job in today(project, "job", "list")]


def sources_in(folder):
    return {file.relative_to(folder): file.read_bytes() for file in folder.rglob("*.py")}


def add_rows(project, seed):
    customers(50, seed).to_csv(project.data_file, mode="a", header=False, index=False)


@pytest.mark.parametrize(
    "trainer",
    ["xgboost", *(pytest.param(each, marks=pytest.mark.soak) for each in ("pytorch", "tensorflow"))],
)
def test_a_job_that_was_killed_under_the_release_goes_on_from_its_checkpoint(
    released, today, project, receiver, trainer
):
    need_framework(trainer)
    train = {"trainer": trainer, "inputs": {"n_estimators": 20, "epochs": 20}}
    project.write_spec(train=train, notify={"webhook": receiver.url})
    # witness/sitecustomize.py kills it.
    released(project, "run", exit_code=1)
    (checkpoint,) = project.home.glob("checkpoints/**/*.npz")
    (killed,) = job_names(today, project)
    result = today(project, "run")
    assert (result["outcome"], result["source"]) == ("promoted", f"{killed[:-1]}2")
    log = today(project, "job", "logs", result["source"])["log"]
    assert re.search(rf"Resuming .*checkpoint.* {int(checkpoint.stem)}\b", log), log


def test_the_state_was_made_by_the_releases_own_code(stored, released, tmp_path):
    loaded = released.loaded()
    if stored.project.kind == "local":
        assert "supervisor" in {file.stem for _, file in loaded}
        assert stored.pid in {pid for pid, _ in loaded}
        places = ("code/*/retrainer_training", "endpoints/online/*/deployments/*/retrainer_training")
        copies = [next(stored.project.home.glob(place)) for place in places]
    else:
        job = stored.azure.jobs[stored.runs["plain"]["source"]]
        stored.azure.fetch(job.body["codeId"], tmp_path)
        copies = [tmp_path / "retrainer_training"]
    for each in copies:
        assert sources_in(each) == sources_in(released.source / "retrainer/training")


def test_models_and_jobs_are_listed_as_they_were(stored, today):
    assert [each["restores"] for each in stored.models] == [None, None, 1]
    assert {"train", "sweep", "score", "job"} <= {each["step"] for each in stored.jobs}
    assert differences(stored.models, today(stored.project, "model", "list")) == []
    assert differences(stored.jobs, today(stored.project, "job", "list")) == []


def test_stored_models_predict_as_they_did(stored, today):
    assert stored.predictions["champion"] == stored.predictions["batch"] != stored.predictions["earlier"]
    assert differences(stored.predictions, predictions(today, stored.project)) == []


@pytest.mark.parametrize("recipe", ["swept", "plain", "turned down"])
def test_an_unchanged_rerun_starts_no_job(release, stored, today, recipe):
    project, then, before = stored.project, stored.runs[recipe], job_names(today, stored.project)
    # As CHANGELOG.md says: data that 0.1.0 prepared, and that is not the champion's, is checked once.
    is_unchecked = release == "0.1.0" and then["data"]["version"] != stored.runs["swept"]["data"]["version"]
    checks = int(is_unchecked and not any("-check-" in name for name in before))
    assert today(project, "plan", *stored.recipes[recipe])["max_new_jobs"] == checks
    now = today(project, "run", *stored.recipes[recipe])
    assert (now["outcome"], now["model"]["version"]) == ("unchanged", 3)
    added = [name for name in job_names(today, project) if name not in before]
    assert ["-check-" in name for name in added] == [True] * checks
    assert {job["name"] for job in stored.jobs} <= set(before)
    same = {key: then[key] for key in ("source", "data", "trials")}
    assert differences(same, now) + differences(then, now, values=False) == []


def test_a_job_file_that_has_run_is_not_run_again(stored, today):
    now = today(stored.project, "job", "submit", "-f", "job.yml")
    assert differences(stored.submitted | {"reused": True}, now) == []


@only_local
def test_a_flow_of_ones_own_gives_what_it_gave(stored, today):
    assert stored.own_flow[1] == "unchanged"
    assert differences(stored.own_flow, today.program(stored.project, OWN_FLOW)) == []


def test_the_other_commands_print_the_keys_that_they_printed(stored, today):
    assert differences(stored.other_json, other_json(today, stored.project, stored), values=False) == []


def test_deploy_leaves_the_releases_endpoints_as_they_are(stored, today):
    if azure := getattr(stored, "azure", None):
        azure.requests.clear()
    now = today(stored.project, "deploy")
    assert (now["online"]["changed"], now["batch"]["changed"]) == (False, False)
    assert differences(stored.deployed, now) == []
    assert (azure.writes() == []) if azure else not is_gone(stored.pid)
    assert stored.answers["azure"] == [200, ["yes", "no"]]
    assert differences(stored.answers, answers(now["online"])) == []


@only_local
def test_todays_server_takes_over_a_stored_endpoint_as_after_a_reboot(stored, today, released):
    moved = Project(stored.copy.with_name("moved"), name=NAME)
    shutil.copytree(stored.copy, moved.folder, symlinks=True, dirs_exist_ok=True)
    try:
        then, now = stored.deployed["online"], today(moved, "deploy")["online"]
        assert now["url"] != then["url"]
        assert differences({key: then[key] for key in ("key", "version", "deployment")}, now) == []
        assert differences(stored.answers, answers(now)) == []
        assert {"/score", "/invocations", "/health", "/ping"} <= stored.routes.keys()
        assert differences(stored.routes, routes(released.source, now)) == []
    finally:
        moved.stop()


@only_local
def test_a_worker_finds_the_flows_that_stored_deployments_name(stored):
    for name, each in zip(FLOWS, stored.deployments, strict=True):
        flow = load_flow_from_entrypoint(each.entrypoint, use_placeholder_flow=False)
        form = flow.parameters.model_dump_for_openapi()
        assert (flow.name, form.get("required", [])) == (name, [])
        fields = each.parameter_openapi_schema["properties"]
        then = {key: {"type": field["type"], "default": field["default"]} for key, field in fields.items()}
        assert differences(then, form["properties"]) == []


@only_local
def test_serve_takes_over_the_stored_deployments_and_a_waiting_run(stored, today):
    (for_new_data,) = flow_runs()
    assert for_new_data.state.is_completed()
    with get_client(sync_client=True) as client:
        waiting = client.create_flow_run_from_deployment(stored.deployments[0].id)
        with serving(today, stored.project) as links:
            eventually(lambda: client.read_flow_run(waiting.id).state.is_final(), pause=0.3)
    # The data that the release has seen is not new.
    assert [run.state.name for run in flow_runs()] == [for_new_data.state.name] * 2
    assert job_names(today, stored.project) == [job["name"] for job in stored.jobs]
    for then, now in zip(stored.deployments, map(deployment, FLOWS), strict=True):
        assert (now.id, [each.schedule for each in now.schedules]) == (
            then.id,
            [each.schedule for each in then.schedules],
        )
    assert differences(stored.links, links, values=False) == []
    assert differences(stored.service_files, service_files(stored.project)) == []


@only_local
def test_a_stored_champion_can_be_monitored_and_has_a_history(stored, today):
    project, rows = stored.project, customers(200, 1).assign(ticket=range(200))
    rows.to_csv(project.folder / "served.csv", index=False)
    project.change_spec(monitor={"key": "ticket", "labels": "served.csv"})
    try:
        answers = [each["prediction"] for each in today(project, "predict", "served.csv")]
        found = today(project, "monitor")
    finally:
        project.change_spec(monitor=False)
    assert (len(answers), found["status"], found["labelled_rows"]) == (200, "ok", 200)
    assert "Champion</dt><dd>Version 3<" in Path(today(project, "history")["report"]).read_text()


def test_a_rollback_still_keeps_the_rejected_recipe_out_after_new_rows(stored, today, receiver):
    add_rows(stored.project, seed=2)
    result = today(stored.project, "run")
    assert result["data"]["rows"] > len(ROWS)
    # The gate alone would promote it.
    assert result["challenger"] > result["champion"] + 0.03
    assert (result["outcome"], result["model"]["version"]) == ("kept", 3), result["reason"]
    news = receiver.received[-1][1]
    assert differences(stored.news[news["event"]], news, values=False) == []


def test_a_retrain_on_new_rows_beats_the_stored_champion_and_takes_its_endpoints(stored, today, receiver):
    add_rows(stored.project, seed=3)
    result = today(stored.project, "run", "--set=train.inputs.C=0.5")
    assert (result["outcome"], result["model"]["version"]) == ("promoted", 4), result["reason"]
    assert differences(stored.runs["plain"], result, values=False) == []
    news = receiver.received[-1][1]
    assert differences(stored.news[news["event"]], news, values=False) == []
    assert [result["deployed"][kind]["version"] for kind in ("online", "batch")] == [4, 4]
    # At the same address and with the same key. Locally, through the server that the release started.
    now = answers(stored.deployed["online"])
    assert now["probabilities"] != stored.answers["probabilities"]
    assert differences(stored.answers, now, values=False) == []
    assert now["azure"] == stored.answers["azure"]
    assert stored.project.kind != "local" or not is_gone(stored.pid)


@azure_in_soak
def test_a_stored_trial_can_be_promoted_by_hand(stored, today):
    project, trial = stored.project, stored.runs["swept"]["trials"][1]
    before = job_names(today, project)
    promoted = today(project, "model", "promote", trial["name"])
    assert (promoted["source"], promoted["added"]) == (trial["name"], True)
    assert promoted["deployed"]["online"]["version"] == promoted["version"]
    assert differences(trial["inputs"], promoted["inputs"]) == []
    # Locally it saved no model, so the request that the release stored has run again.
    fitted = [name for name in job_names(today, project) if name not in before and "-train-" in name]
    assert len(fitted) == (project.kind == "local")


@azure_in_soak
def test_after_gc_a_rollback_restores_a_stored_version(stored, today):
    project = stored.project
    assert today(project, "gc")["dry_run"] is False
    restored = today(project, "model", "rollback", "--to=2")
    assert (restored["restores"], restored["source"]) == (2, stored.runs["plain"]["source"])
    assert differences(stored.predictions["earlier"], today(project, "predict", "new.csv")) == []
    assert differences(stored.rollback | {"inputs": {}}, restored, values=False) == []
    former = [each | {"champion": False} for each in stored.models]
    assert differences(former, today(project, "model", "list")[:3]) == []
    assert stored.deployed["online"]["name"] in today(project, "deploy", "--stop")["stopped"]
