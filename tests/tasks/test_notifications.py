import json

import pytest
from prefect.blocks.notifications import CustomWebhookNotificationBlock
from prefect.blocks.webhook import Webhook

from retrainer.core.base.events import Note, listening
from retrainer.core.report.notifications import failure_notification
from retrainer.core.spec.sections.notify import Notify
from retrainer.tasks.runtime import send_notifications
from tests.project import eventually

pytestmark = pytest.mark.usefixtures("prefect_server")


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(send_notifications, "RETRY_DELAYS", (0, 0))


def notes_from(notify, cause="It broke."):
    notes = []
    with listening(lambda event: isinstance(event, Note) and notes.append(event.text)):
        send_notifications.send_notification(failure_notification("churn", cause, "key"), Notify(**notify))
    return notes


def test_promoted_kept_and_failed_are_events_and_notifications(
    project, deploy, inbox, warm_jobs, monkeypatch
):
    monkeypatch.setenv("HOOK", inbox.url)
    arguments = project.folder / "arguments"
    project.write_script(
        f"""
        json.dump([*sys.argv[4:], os.getenv("HOOK")], open({str(arguments)!r}, "w"))
        save(output, threshold)
        """
    )
    train = json.loads(project.spec_file.read_text())["train"]
    train |= {"command": train["command"] + " ${{inputs.note}}", "inputs": {"threshold": 0, "note": "none"}}
    project.change_spec(train=train, notify={"webhook": "env:HOOK", "blocks": ["webhook/missing"]})
    here = deploy(project)

    hostile = f"a b; touch {project.folder.parent}/owned $(id) `id` 'x' \"y\" ${{{{inputs.data}}}}"
    changes = [[f"train.inputs.note={hostile}"]] * 2 + [["train.inputs.threshold=9"], ["train.command=id"]]
    names = []
    for overrides in changes:
        names.append(here.carry_out(here.trigger(overrides=overrides)).name)
        if len(names) == 1:
            assert json.loads(arguments.read_text()) == [hostile, None]
    assert names == ["Completed", "Completed", "Kept", "Failed"]
    assert not (project.folder.parent / "owned").exists()
    assert "The form cannot change 'train.command'" in here.runs()[-1].state.message

    assert inbox.events() == ["retrainer.model.promoted", "retrainer.model.kept", "retrainer.run.failed"]
    promoted = inbox.received[0][1]
    assert (promoted["version"], promoted["flow_run"]) == (1, str(here.runs()[0].id))
    for _, body in inbox.received:
        eventually(
            lambda b=body: b["id"] in map(str, here.served.runs.events(b["event"], "retrainer.spec.churn"))
        )


def test_a_spec_that_has_been_broken_is_still_reported(project, deploy, inbox):
    here = deploy(project)
    project.spec_file.write_text(f"name: churn\ndata: [\nnotify: {{webhook: '{inbox.url}'}}\n")
    assert here.carry_out(here.trigger()).is_failed()
    assert "not valid YAML" in inbox.received[0][1]["message"]


def test_blocks_are_notified_and_data_stays_text(inbox):
    custom = {"name": "chat", "url": f"{inbox.url}/chat", "json_data": {"said": "{{body}}"}}
    CustomWebhookNotificationBlock(**custom).save("chat", overwrite=True)
    Webhook(url=f"{inbox.url}/hook").save("hook", overwrite=True)
    blocks = {"blocks": ["custom-webhook/chat", "webhook/hook"]}
    assert notes_from(blocks | {"events": ["promoted"]}) == inbox.received == []
    assert notes_from(blocks, "No column '<!channel> @everyone'.") == []
    bodies = dict(inbox.received)
    assert bodies["/chat"] == {"said": "Retraining churn failed.\nNo column '< !channel> @ everyone'."}
    assert bodies["/hook"]["message"] == "No column '<!channel> @everyone'."


def test_a_receiver_that_fails_or_hangs_is_a_note_without_its_url(inbox, monkeypatch):
    hook = {"webhook": "env:HOOK"}
    assert notes_from(hook) == ["The notification to the webhook failed: HOOK is not set."]
    monkeypatch.setenv("HOOK", f"{inbox.url}/SECRET")
    inbox.statuses = [503, 429]
    assert (notes_from(hook), len(inbox.received)) == ([], 1)
    inbox.statuses = [404]
    assert notes_from(hook) == ["The notification to the webhook failed: it answered 404."]

    CustomWebhookNotificationBlock(name="chat", url=f"{inbox.url}/SECRET", json_data={}).save(
        "bad", overwrite=True
    )
    inbox.statuses = [500]
    (note,) = notes_from({"blocks": "custom-webhook/bad"})
    assert "SECRET" not in note

    monkeypatch.setattr(send_notifications, "SEND_SECONDS", 0.2)
    inbox.statuses = [None]
    assert notes_from(hook) == ["The notification to the webhook failed: no answer within 0.2 s."]
