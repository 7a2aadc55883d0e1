import asyncio
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import httpx
import pytest
from prefect.states import Pending, Running, Scheduled

from retrainer.core.errors import UsageError
from retrainer.deployments.serve.state_file import ServiceState
from retrainer.flows.missed_runs import is_superseded


def test_registering_again_writes_nothing_and_a_change_keeps_the_deployment(project, deploy):
    project.write_spec(triggers={"cron": "0 3 * * 1"})
    here = deploy(project)
    first = here.served.deployment
    here.restart()
    assert (here.served.deployment.id, here.served.deployment.updated) == (first.id, first.updated)

    here.client.pause_deployment(first.id)
    project.change_spec(triggers={"cron": "0 4 * * 1"})
    here.served.refresh()
    changed = here.served.deployment
    assert (changed.id, changed.paused) == (first.id, True)
    assert [each.schedule.cron for each in changed.schedules] == ["0 4 * * 1"]

    project.change_spec(triggers={"cron": "never"})
    with pytest.raises(UsageError, match=r"triggers\.cron"):
        here.served.refresh()
    assert here.served.spec.triggers.cron == "0 4 * * 1"

    project.change_spec(triggers={})
    here.served.refresh()
    assert here.served.deployment.schedules == []
    here.client.delete_deployment(first.id)
    here.served.refresh()
    assert here.client.read_deployment_by_name("retrain/churn").id == here.served.deployment.id


def test_the_form_is_flat_and_described_and_takes_no_spec(project, deploy):
    here = deploy(project)
    fields = here.served.deployment.parameter_openapi_schema["properties"]
    kinds = {"data_path": "string", "skip_sweep": "boolean", "force": "boolean", "overrides": "array"}
    kinds |= dict.fromkeys(("accept_rows", "your_name", "reason"), "string")
    assert {name: field["type"] for name, field in fields.items()} == kinds
    assert all(field["description"] for field in fields.values())
    with pytest.raises(httpx.HTTPStatusError, match="spec"):
        here.trigger(spec="/other.yaml")


@pytest.mark.parametrize(
    ("saturday", "hours"), [(datetime(2027, 3, 27), [2, 3, 2]), (datetime(2027, 10, 30), [2, 2, 2])]
)
def test_a_nightly_run_happens_once_on_the_night_that_the_clocks_change(project, deploy, saturday, hours):
    from prefect.server.schemas.schedules import CronSchedule

    project.write_spec(triggers={"cron": "30 2 * * *", "timezone": "Europe/Berlin"})
    (stored,) = deploy(project).served.deployment.schedules
    berlin = ZoneInfo("Europe/Berlin")
    dates = asyncio.run(
        CronSchedule(**stored.schedule.model_dump()).get_dates(3, saturday.replace(tzinfo=berlin))
    )
    local = [datetime.fromtimestamp(date.timestamp(), berlin) for date in dates]
    assert [(each.date(), each.hour, each.minute) for each in local] == [
        (saturday.date() + timedelta(days), hour, 30) for days, hour in enumerate(hours)
    ]


def missed(here, hours):
    state = Scheduled(scheduled_time=datetime.now(UTC) - timedelta(hours=hours))
    return here.client.create_flow_run_from_deployment(
        here.served.deployment.id, state=state, tags=["auto-scheduled"]
    )


def test_downtime_causes_one_catch_up_run_and_drops_no_run_by_hand(project, deploy):
    here = deploy(project)
    for hours in (4, 3, 2, 1, -1):
        missed(here, hours)
    here.trigger()
    here.tend()
    assert [run.state.name for run in here.runs()] == [*["Skipped"] * 3, "Pending", "Scheduled", "Scheduled"]


def test_a_missed_run_that_a_worker_took_skips_itself(project, deploy):
    here = deploy(project)
    first, _ = missed(here, 2), missed(here, 1)
    assert here.carry_out(first).name == "Skipped"
    assert project.jobs() == []


def test_a_run_that_was_the_latest_when_it_was_claimed_does_not_skip_itself(project, deploy):
    here = deploy(project)
    run = missed(here, 1)
    for state in (Pending(), Running()):
        here.served.runs.move(run, state)
    missed(here, 0)
    assert not is_superseded(here.client, here.client.read_flow_run(run.id))


def test_what_a_service_remembers_has_a_format(tmp_path):
    file = tmp_path / "churn.json"
    file.write_text('{"format": 1, "identity": "abc", "told": ["overdue x"]}')
    assert (ServiceState(file).identity, ServiceState(file).has_told("overdue x")) == ("abc", True)
    file.write_text('{"format": 2}')
    with pytest.raises(UsageError, match="format 2"):
        ServiceState(file)
    file.write_text("{")
    assert ServiceState(file).identity == ServiceState(file).identity != "abc"
