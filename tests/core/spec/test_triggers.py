from pathlib import Path

import pytest

from retrainer.backends.azure.provisioning.definition import intended_compute
from retrainer.core.errors import UsageError
from retrainer.core.jobs.budget import check_budget
from retrainer.core.jobs.kinds.train import uses_gpu
from retrainer.core.spec import load_spec
from retrainer.core.spec.loading import load_notify
from tests.records import request

EXAMPLES = Path(__file__).parents[3] / "deployments/examples"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("triggers.cron=every monday", "minute, hour"),
        ("triggers.cron=0 25 * * *", "minute, hour"),
        ("triggers.cron=H 3 * * *", "minute, hour"),
        ("triggers.cron=0 0 3 * * 1", "minute, hour"),
        ("triggers.cron=0 3 15W * *", "minute, hour"),
        ("triggers.cron=0 3 30 2 *", "no date"),
        ("triggers.timezone=berlin", "Europe/Berlin"),
        ("triggers.timezone=../../etc/passwd", "not a time zone"),
        ("triggers.new_data=null", "true, false"),
        ("triggers.new_data.poll_seconds=-1", "greater than"),
        ("triggers.new_data.max_wait_seconds=5", "at least settle_seconds"),
        ("triggers.new_data.queue=https://a.invalid/new?sig=SECRET", "no secret"),
        ("triggers.new_data.queue=http://a.invalid/new", "write https"),
        ("notify.webhook=https://user:SECRET@a.invalid/", "env:NAME"),
        ("notify.webhook=https://hooks.slack.com/services/SECRET", "env:NAME"),
        ("notify.webhook=SECRET", "write a URL"),
        ("notify.blocks=ml-team", "slack-webhook/ml-team"),
        ("notify.events=[promted]", "Did you mean 'promoted'"),
    ],
)
def test_a_bad_trigger_or_receiver_is_refused_by_name(project, change, message):
    with pytest.raises(UsageError, match=message) as refusal:
        project.spec(change)
    assert change.partition("=")[0] in str(refusal.value)
    assert "SECRET" not in str(refusal.value)


def test_new_data_is_a_switch_or_a_section(project):
    assert project.spec("triggers.new_data=false").triggers.new_data is None
    settings = project.spec("triggers.new_data=true").triggers.new_data
    assert (settings.poll_seconds, settings.settle_seconds, settings.longest_wait) == (30, 60, 600)


def test_a_schedule_or_a_receiver_retrains_nothing(project):
    changes = ("triggers.cron=@daily", "triggers.new_data=true", "notify.webhook=env:HOOK")
    assert request(project, *changes).parts == request(project).parts


def test_the_receivers_can_be_read_from_a_broken_spec(project):
    project.spec_file.write_text("name: [churn\nnotify:\n  webhook: env:HOOK\n")
    assert load_notify(project.spec_file).webhook == "env:HOOK"


def test_the_examples_cover_each_trigger_on_cpu_and_gpu():
    found = set()
    for spec in map(load_spec, EXAMPLES.glob("*-[cg]pu.yaml")):
        trigger = "scheduled" if spec.triggers.cron else "new-data" if spec.triggers.new_data else "manual"
        assert spec.file.stem == f"{trigger}-{'gpu' if uses_gpu(spec, intended_compute(spec)) else 'cpu'}"
        check_budget(spec)
        found.add(spec.name)
    assert len(found) == 6
