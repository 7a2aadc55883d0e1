"""One real `retrainer serve`, with its own Prefect server, for a spec of each trigger."""

import itertools
import json
import os
import re
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from types import SimpleNamespace
from urllib.parse import urljoin

import httpx
import pandas as pd
import psutil
import pytest
from prefect.settings import PREFECT_API_URL, temporary_settings

from retrainer.core.errors import JobError, RowsStoppedError
from tests.batches import flipped, orders
from tests.postgres import PASSWORD, execute
from tests.project import RULE_SCRIPT, Project, customers, eventually, grid, need
from tests.serving import Service, all_runs

CHROMIUM_FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@pytest.fixture(scope="module")
def team(tmp_path_factory, warm_variables, migrated_prefect, postgres_server):
    root = tmp_path_factory.mktemp("team")
    projects = {
        name: Project(root / "my projét", name=name)
        for name in ("manual", "nightly", "watched", "approved", "queried", "aged", "stopped", "failing")
    }
    sections = {
        "manual": {"sweep": grid(0, 1)},
        "nightly": {},
        "aged": {"threshold": 1, "promote": {"warn_after_days": 1e-6}},
        "failing": {},
        "stopped": {"data": {"path": "orders.csv", "target": "churn", "drop": ["spend"]}},
        "queried": {
            "data": {"sql": {"url": "env:SHOP_URL", "query": "select * from orders"}, "target": "churn"}
        },
        "approved": {"threshold": 1, "promote": {"approval": True}},
        "watched": {
            "data": {"path": "parts", "target": "churn"},
            "triggers": {"new_data": {"poll_seconds": 1, "settle_seconds": 3}},
        },
    }
    for name, project in projects.items():
        project.spec_file = project.folder / f"{name}.yaml"
        project.write_script(**sections[name])
    (root / "my projét/parts").mkdir()
    migrated_prefect(projects["manual"].home / "prefect")
    service = Service(list(projects.values()), variables=warm_variables | {"SHOP_URL": postgres_server})
    yield SimpleNamespace(service=service, **projects)
    service.kill()


def logged_in(playwright, service):
    """A page, after one paste for each server. MLflow and the reports use the browser's own dialog."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    need(chromium, "Chromium")
    browser = playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)
    page = browser.new_page(http_credentials={"username": "", "password": service.secret})
    page.set_default_timeout(120_000)
    page.goto(service.links["Prefect"])
    page.locator("input[type=password]").fill(service.secret)
    page.keyboard.press("Enter")
    page.wait_for_url(lambda url: "login" not in url)
    return page


def submit(page):
    with page.expect_response(lambda response: "create_flow_run" in response.url) as reply:
        page.get_by_role("button", name="Submit").click()
    assert reply.value.ok, reply.value.text()


def ended(runs):
    return [run for run in all_runs(runs) if run.state.is_final() and run.run_count]


@pytest.mark.slow
def test_twenty_files_arriving_together_are_one_training(team):
    runs = team.service.runs("watched")
    assert all_runs(runs) == []
    parts = [customers(20, number).to_csv(index=False) for number in range(20)]
    for number, text in enumerate(parts):
        (team.watched.folder / f"parts/{number}.csv").write_text(text)
    (run,) = eventually(lambda: ended(runs), pause=1)
    assert run.state.is_completed(), run.state.message
    assert [version.lineage.data.rows for version in team.watched.versions()] == [400]
    assert len(all_runs(runs)) == len(team.watched.jobs("train")) == 1


@pytest.mark.slow
def test_a_new_row_in_postgresql_ends_in_a_new_version(team, postgres_server):
    runs, insert = team.service.runs("queried"), "insert into orders values (%s, %s, %s, %s)"
    execute(postgres_server, "create table orders (usage float8, visits int, plan text, churn text)")
    execute(postgres_server, insert, customers().to_numpy().tolist())
    team.queried.change_spec(triggers={"new_data": {"poll_seconds": 1, "settle_seconds": 1}})
    eventually(lambda: ended(runs), pause=1)

    execute(postgres_server, insert, [(1.5, 3, "pro", "yes")])

    eventually(lambda: len(ended(runs)) == 2, pause=1)
    team.queried.change_spec(triggers={})
    assert [version.lineage.data.rows for version in team.queried.versions()] == [300, 301]
    assert PASSWORD not in (team.queried.home / "service/queried.log").read_text()


@pytest.mark.slow
def test_a_schedule_registers_a_model_and_what_it_missed_is_one_run(team):
    runs = team.service.runs("nightly")
    # The sixth field is the second.
    team.nightly.change_spec(triggers={"cron": "* * * * * */2", "timezone": "Asia/Kathmandu"})
    eventually(lambda: runs.in_state("CANCELLED") and team.nightly.jobs(), pause=1)
    team.nightly.change_spec(triggers={})
    eventually(lambda: not runs.in_state("SCHEDULED", "PENDING", "RUNNING"), pause=1)
    assert {run.state.name for run in all_runs(runs)} == {"Completed", "Skipped"}
    done = [run for run in all_runs(runs) if run.state.is_completed()]
    assert len(done) > 1
    # How many depends on when the edit is seen, but of all that were due together only one ran.
    for run, following in itertools.pairwise(done):
        (claim,) = (state for state in runs.history(run) if state.is_pending())
        assert following.expected_start_time > claim.timestamp
    assert len(team.nightly.versions()) == len(team.nightly.jobs("train")) == 1


@pytest.mark.slow
def test_a_run_clicked_in_the_ui_registers_a_model_and_shows_its_logs_and_report(team):
    from playwright.sync_api import expect, sync_playwright

    customers(240, 5).to_csv(team.manual.folder / "other rows.csv", index=False)
    with sync_playwright() as playwright:
        page = logged_in(playwright, team.service)
        page.goto(team.service.links["manual"])
        page.get_by_role("button", name="Run", exact=True).first.click()
        page.get_by_text("Custom run").click()
        page.get_by_role("textbox", name="Data path").fill("other rows.csv")
        page.get_by_role("switch", name="Skip sweep").click()
        page.get_by_role("button", name="Add item").click()
        # The last three boxes are for accepting rows.
        page.get_by_role("tabpanel", name="Form").get_by_role("textbox").nth(-4).fill(
            "train.inputs.threshold=0.1"
        )
        runs = team.service.runs("manual")
        # The form passes its values on a moment after the last key.
        page.wait_for_timeout(1000)
        page.get_by_role("tab", name="JSON").click()
        expect(page.get_by_text("threshold=0.1")).to_be_visible(timeout=60_000)
        submit(page)
        # An open page polls and draws, which slows the run.
        page.goto("about:blank")

        (run,) = eventually(lambda: ended(runs), pause=1)
        assert run.state.is_completed(), run.state.message
        page.goto(f"{team.service.links['Prefect']}/runs/flow-run/{run.id}")
        for tab, texts in {
            "Logs": ["Beginning flow run", "the current interpreter"],
            "Artifacts": ["Promoted: version 1 of manual", "All steps are done"],
        }.items():
            page.get_by_role("tab", name=tab).click()
            for text in texts:
                expect(page.get_by_text(text).first).to_be_attached(timeout=60_000)

        def follow(link, text):
            # Wherever the page would open it.
            page.goto(urljoin(page.url, page.get_by_role("link", name=link).first.get_attribute("href")))
            expect(page.get_by_text(text).first).to_be_visible(timeout=60_000)

        page.get_by_text("Promoted: version 1 of manual").first.click()
        follow(re.compile("^Report$"), "The two models")
        follow("The model's history", "Nothing waits for a person")
        follow("Version 1", "Promoted by the gate")
        follow(re.compile("manual-train-"), "is the new champion")
        follow("Run in Prefect", run.name)
        page.goto(team.service.links["MLflow"])
        expect(page.get_by_text(re.compile("manual-train-")).first).to_be_visible(timeout=60_000)
    (version,) = team.manual.versions()
    assert (version.lineage.data.rows, version.lineage.inputs) == (240, {"threshold": 0.1})
    assert team.manual.jobs("sweep") == []


@pytest.mark.slow
def test_the_front_page_shows_four_states_and_clicks_approve_and_roll_back(team, prefect_server, warm_jobs):
    from playwright.sync_api import expect, sync_playwright

    service = team.service
    orders(1000).to_csv(file := team.stopped.folder / "orders.csv", index=False)
    for project in (team.approved, team.aged, team.stopped):
        project.run()
    team.aged.run("train.inputs.threshold=0")
    pd.concat([orders(1000), flipped(orders(150, 50))]).to_csv(file, index=False)
    with pytest.raises(RowsStoppedError):
        team.stopped.run()
    with pytest.raises(JobError):
        team.failing.run("train.inputs.threshold=none_at_all")

    def card(name):
        page.goto(next(iter(service.links.values())))
        return page.get_by_role("region", name=name)

    def decide(name, link, **fields):
        card(name).get_by_role("link", name=link).click()
        for label, text in fields.items():
            page.get_by_role("textbox", name=label.replace("_", " ")).fill(text)
        # The form passes its values on a moment after the last key.
        page.wait_for_timeout(1500)
        submit(page)
        page.goto("about:blank")
        return eventually(lambda: ended(service.runs(f"{name}.decide")), pause=1)[0].state.name

    with sync_playwright() as playwright:
        page = logged_in(playwright, service)
        card("stopped").get_by_role("link", name="Latest report").click()
        expect(page.get_by_role("link", name="Accept the rows")).to_be_visible()
        assert page.locator("img").count()
        card("failing").get_by_role("link", name="History").click()
        expect(page.locator(".state")).to_have_text("Failing")
        page.set_viewport_size({"width": 390, "height": 800})
        card("aged").get_by_role("link", name="History").click()
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        assert "file://" not in page.content()
        page.set_viewport_size({"width": 1280, "height": 800})
        card("aged")
        urgent = ["failing Failing", "stopped Stopped", "approved Awaiting approval", "aged Stale"]
        assert page.get_by_role("heading", level=2).all_text_contents()[:4] == urgent

        assert decide("approved", "Approve", Your_name="risk team", Reason="as agreed") == "Approved"
        assert decide("aged", "Roll back to version 1", Your_name="on call") == "RolledBack"

        expect(card("approved").locator(".state")).to_have_text("OK")
        expect(card("aged")).to_contain_text("Version 3")
    approval = team.approved.versions()[0].lineage.approval
    assert (approval.by, approval.reason) == ("risk team", "as agreed")
    # An alias that is moved in MLflow is followed.
    team.aged.mlflow.set_registered_model_alias("aged", "champion", "2")
    eventually(lambda: len(ended(service.runs("aged.decide"))) == 2, pause=1)
    assert [each.lineage.restores for each in team.aged.versions()] == [None, None, 1, 2]


@pytest.mark.slow
def test_without_the_secret_nothing_is_read_or_changed_and_our_commands_find_it(team, cli):
    service, project = team.service, team.manual
    mlflow = service.links["MLflow"].partition("/#")[0]
    alias = {"name": "manual", "alias": "champion", "version": "1"}
    requests = [
        ("POST", f"{service.api}/block_documents/filter", {"include_secrets": True}),
        ("POST", f"{service.api}/events", []),
        ("GET", service.links["manual.history"], None),
        ("GET", f"{mlflow}/api/2.0/mlflow/registered-models/search", None),
        ("GET", f"{mlflow}/ajax-api/3.0/mlflow/assistant/config", None),
        ("POST", f"{mlflow}/api/2.0/mlflow/registered-models/alias", alias),
    ]

    def statuses(auth):
        with suppress(httpx.TransportError):
            return {
                httpx.request(*each[:2], json=each[2], auth=auth, timeout=60).status_code for each in requests
            }

    assert eventually(lambda: statuses(None), pause=1) == statuses(("retrainer", "a guess")) == {401}
    assert cli("secret", "--spec", team.nightly.spec_file)[1].strip() == service.secret
    assert service.secret.partition(":")[2] not in service.said
    assert {file.stat().st_mode & 0o777 for file in project.home.glob("service/*.secret.json")} == {0o600}
    doctor = [sys.executable, "-m", "retrainer", "doctor", "--spec", project.spec_file]
    said = subprocess.run(
        doctor, env=os.environ | {"PREFECT_API_URL": service.api}, capture_output=True, text=True
    )
    assert re.search(r"ok +prefect +the server at", said.stdout), said.stdout


@pytest.mark.slow
def test_other_sites_and_a_second_service_are_refused(team, cli, monkeypatch):
    health = f"{team.service.api}/health"
    asked = [{}, {"origin": "http://other.invalid"}, {"host": "rebound.invalid"}]
    assert [httpx.get(health, headers=headers).status_code for headers in asked] == [200, 403, 403]
    monkeypatch.setattr("retrainer.deployments.serve.service.STOP_SECONDS", 0)
    code, _, errors = cli("serve", "--spec", team.manual.spec_file)
    assert (code, "already being served" in errors) == (2, True)


@pytest.mark.slow
def test_mlflow_shows_the_workspace_and_sigterm_puts_a_run_back_and_leaves_only_its_job(team):
    service, project = team.service, team.nightly
    (project.folder / "src/train.py").write_text(RULE_SCRIPT + "wait_for('nothing')")
    runs = service.runs("nightly")
    run = runs.client.create_flow_run_from_deployment(runs.deployment)

    def experiments():
        url = f"{service.links['MLflow'].partition('/#')[0]}/api/2.0/mlflow/experiments/search?max_results=9"
        with suppress(httpx.TransportError):
            return {
                each["name"]
                for each in httpx.get(url, auth=("", service.secret), timeout=60).json()["experiments"]
            }

    (job,) = eventually(lambda: [each for each in project.jobs() if each.status == "running"], pause=0.2)
    assert eventually(experiments, pause=1) == {each.name for each in project.mlflow.search_experiments()}

    service.process.send_signal(signal.SIGTERM)

    assert service.process.wait(60) == 0
    with closing(sqlite3.connect(project.home / "prefect/prefect.db")) as history:
        states = "SELECT name FROM flow_run_state WHERE flow_run_id = ? ORDER BY timestamp"
        assert history.execute(states, [str(run.id)]).fetchall()[-2:] == [("Running",), ("AwaitingRestart",)]
    assert project.workspace.jobs.get(job.name).status == "running"
    project.workspace.jobs.cancel(job.name)
    eventually(lambda: not service.processes(), 10)
    assert "Traceback" not in service.said
    assert "Note:" not in service.said


def test_a_configured_server_is_used_and_ctrl_c_is_a_clean_stop(project, deploy):
    deployment = deploy(project).served.deployment
    service = project.start("serve", "--json")
    printed = "".join(itertools.takewhile(lambda line: line != "}\n", service.stdout)) + "}"
    links = {link["name"]: link["url"] for link in json.loads(printed)["links"]}
    assert list(links) == ["Models", "Prefect", "churn", "churn.history", "churn.decide"]
    assert links["churn"].endswith(str(deployment.id))
    assert psutil.Process(service.pid).children() == []
    service.send_signal(signal.SIGINT)
    assert (service.communicate(timeout=60), service.returncode) == (("", ""), 0)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--spec", "retrainer.yaml", "--spec", "retrainer.yaml"], "Two specs are called churn"),
        (["--spec", "missing.yaml"], "There is no spec"),
        (["--pool", "team"], "Set PREFECT_API_URL"),
        (["--job-variable", "image=x"], "--pool"),
        (["--port", "TAKEN"], "is in use"),
    ],
)
def test_a_service_that_cannot_start_says_why(project, cli, monkeypatch, words, message):
    monkeypatch.chdir(project.folder)
    with socket.create_server(("127.0.0.1", 0)) as taken, temporary_settings({PREFECT_API_URL: None}):
        code, _, errors = cli(
            "serve", *(word.replace("TAKEN", str(taken.getsockname()[1])) for word in words)
        )
    assert (code, message in errors) == (2, True), errors
