"""A winner waits for a person, on each workspace."""

import json

import pytest

from retrainer.core.errors import UsageError
from retrainer.core.registry import approval
from retrainer.core.registry.candidates import candidates
from retrainer.flows import decide, retrain
from tests.endpoints import Client
from tests.project import azure_in_soak

pytestmark = pytest.mark.usefixtures("prefect_server", "warm_jobs")


def challenge(project, threshold):
    return project.run(f"train.inputs.threshold={threshold}")


@pytest.mark.slow
def test_a_winner_waits_and_approval_registers_and_deploys_it_once(anywhere, cli, inbox, monkeypatch):
    def model(*words):
        code, output, errors = cli("model", *words, "--json", "--spec", anywhere.spec_file)
        return json.loads(output) if code == 0 else errors

    anywhere.write_script(promote={"approval": True}, deploy={"online": True}, notify={"webhook": inbox.url})
    assert "No challenger of" in model("approve")
    state = retrain(anywhere.spec_file, return_state=True)
    waiting = state.result()
    assert (state.name, state.is_completed(), waiting.outcome) == (
        "AwaitingApproval",
        True,
        "awaiting_approval",
    )
    assert (anywhere.run().outcome, anywhere.versions(), waiting.deployed) == ("awaiting_approval", [], None)
    ((_, sent),) = inbox.received
    assert (sent["event"], str(waiting.report) in sent["text"]) == (
        "retrainer.model.awaiting_approval",
        True,
    )

    # As if it had died between recording the decision and registering.
    with monkeypatch.context() as patch:
        patch.setattr(type(anywhere.workspace.models), "add", lambda *_, **__: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            approval.approve(anywhere.workspace, anywhere.name, "", "risk team", "looks\nright")
    first, again = model("approve", waiting.source), model("approve", "--reason", "another")
    assert [
        (each["version"], each["added"], each["deployed"]["online"]["changed"]) for each in (first, again)
    ] == [
        (1, True, True),
        (1, False, False),
    ]
    (listed,) = model("list")
    assert (listed["approval"]["by"], listed["approval"]["reason"]) == ("risk team", "looks right")
    assert "was approved by risk team" in model("reject")
    assert (anywhere.run().outcome, Client(anywhere, cli).answer()) == ("unchanged", ["yes"])
    assert inbox.events() == ["retrainer.model.awaiting_approval", "retrainer.model.promoted"]


@pytest.mark.slow
@azure_in_soak
def test_a_stale_or_rejected_challenger_is_never_shipped_and_gc_keeps_what_waits(anywhere, cli):
    file = anywhere.spec_file
    anywhere.write_script(promote={"when": "always"})
    challenge(anywhere, 1.5)
    challenge(anywhere, 1)
    anywhere.change_spec(promote={"approval": True})
    older, newer = challenge(anywhere, 0.3), challenge(anywhere, 0)
    with pytest.raises(UsageError, match=f"A newer challenger, {newer.source}"):
        decide("approve", file, challenger=older.source)
    for action in ("approve", "reject"):
        with pytest.raises(UsageError, match=f"has taken the place of '{older.source}'"):
            decide(action, file)
    assert [decide("roll back", file, "too bold", "ops").version for _ in range(2)] == [3, 3]
    with pytest.raises(UsageError, match="The champion has changed"):
        decide("approve", file, challenger=newer.source)
    assert challenge(anywhere, 0).outcome == "awaiting_approval"
    rejected = decide("reject", file, "<b>not now</b>", challenger=newer.source)
    assert (rejected.challenger, rejected.approval.approved) == (newer.source, False)
    again = challenge(anywhere, 0)
    assert (again.outcome, "rejected by" in again.reason, len(anywhere.versions())) == ("unchanged", True, 3)

    assert challenge(anywhere, 0.3).outcome == "awaiting_approval"
    assert challenge(anywhere, 5).outcome == "kept"
    assert anywhere.kind != "local" or cli("gc", "--spec", file)[0] == 0
    assert (decide("approve", file).version, anywhere.versions()[-1].lineage.source) == (4, older.source)
    assert len(candidates(anywhere.workspace.store, anywhere.name)) == 4
    page = (anywhere.home / "reports" / anywhere.name / "history.html").read_text()
    assert all(text in page for text in ("&lt;b&gt;not now", "by ops: too bold", "and approved by"))


def test_a_challenger_that_the_gate_has_since_turned_down_waits_no_longer(project):
    project.write_script(promote={"approval": True, "metric": "accuracy"})
    assert [project.run(*each).outcome for each in ([], ["promote.floor=0.999"])] == [
        "awaiting_approval",
        "kept",
    ]
    with pytest.raises(UsageError, match="again, and turned it down"):
        decide("approve", project.spec_file)
    for metric in ("f1", "accuracy"):
        assert project.run(f"promote.metric={metric}").outcome == "awaiting_approval"
    assert (decide("approve", project.spec_file).added, project.versions()[0].lineage.metric) == (
        True,
        "accuracy",
    )


def test_a_promotion_that_a_kill_kept_from_people_is_announced_once(project, inbox, monkeypatch):
    project.write_script(promote={"approval": True}, notify={"webhook": inbox.url, "events": ["promoted"]})
    challenge(project, 1)
    # This registers, and tells nobody.
    approval.approve(project.workspace, project.name, "", "risk team", "")
    assert [decide("approve", project.spec_file).added for _ in range(2)] == [False, False]
    assert [body["version"] for _, body in inbox.received] == [1]

    project.change_spec(promote={})
    with monkeypatch.context() as patch:
        patch.setattr("retrainer.tasks.lifecycle.write_report", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            challenge(project, 0)
    assert challenge(project, 0).outcome == "unchanged"
    assert [body["version"] for _, body in inbox.received] == [1, 2]


def test_under_never_the_verdict_says_what_the_gate_would_have_done(project):
    project.write_script(promote={"when": "never"})
    good, useless = challenge(project, 0), challenge(project, 9)
    assert "Otherwise the gate would have promoted it: it has no champion to face." in good.details
    assert (good.outcome, "turned it down: it has learned nothing" in " ".join(useless.details)) == (
        "kept",
        True,
    )
