"""With `promote.approval`, holds a winner back until a person decides, and then acts on that once."""

from datetime import UTC, datetime
from itertools import takewhile

from retrainer.core.errors import ChampionChangedError, UsageError
from retrainer.core.records import (
    Approval,
    Candidate,
    Decided,
    Judgement,
    Lineage,
    Promotion,
    Run,
    version_from,
)
from retrainer.core.records.formatting import describe_approval
from retrainer.core.registry.announcement import owe_announcement
from retrainer.core.registry.candidates import candidates, record_candidate, record_decision, waiting_among
from retrainer.core.registry.rollback import follow_alias
from retrainer.core.workspace.protocols import Workspace
from retrainer.programs.common.errors import listed

_AGAIN = "Nothing was registered. `retrainer run` judges it against today's champion."


def hold_for_approval(workspace: Workspace, name: str, judgement: Judgement, run: Run) -> Promotion | Lineage:
    """What became of a winner. If it was approved before a crash, this is the lineage to register."""
    challenger, champion, store = judgement.challenger, judgement.champion, workspace.store
    after, versions = champion.version if champion else None, workspace.models.versions(name)
    if (versions[-1].version if versions else None) != after:
        raise ChampionChangedError(f"Another run has registered a version of {name}.")
    earlier = candidates(store, name)
    for each in earlier:
        if each.name == challenger.judged.source and each.decision and not each.decision.approved:
            reason = f"This challenger passes the gate, but it was {describe_approval(each.decision)}."
            return Promotion(judgement=judgement, outcome="unchanged", reason=reason, champion=champion)
    asked = Candidate(lineage=challenger, champion=after, asked=datetime.now(UTC))
    last = earlier[-1] if earlier else None
    if (
        last
        and not last.withdrawn
        and (_as_judged(last.lineage), last.champion) == (_as_judged(challenger), after)
    ):
        asked = last
    else:
        # Numbered, since a spec that is changed back brings an earlier challenger forward again.
        asked = record_candidate(store, name, asked.model_copy(update={"number": len(earlier) + 1}))
    if asked.decision:
        return challenger.model_copy(update={"approval": asked.decision})
    remedy = f"To decide: retrainer model approve {asked.name}, or the form decide/{name} in Prefect."
    return Promotion(
        judgement=judgement,
        outcome="awaiting_approval",
        reason=f"{judgement.verdict.reason} {remedy}",
        champion=champion,
        repeated=asked.lineage.flow_run != run.id,
    )


def _as_judged(model: Lineage) -> tuple[object, ...]:
    return model.source, model.metric, model.function, model.holdout


def withdraw(workspace: Workspace, name: str, challenger: Lineage) -> None:
    """For a challenger that the gate has turned down. Does nothing unless it was waiting."""
    found = candidates(workspace.store, name)
    if (waiting := waiting_among(found)) and waiting.name == challenger.judged.source:
        changes = {"number": len(found) + 1, "withdrawn": True, "asked": datetime.now(UTC)}
        record_candidate(workspace.store, name, waiting.model_copy(update=changes))


def approve(workspace: Workspace, name: str, challenger: str, by: str, reason: str) -> Decided:
    """Registers the challenger that waits. Calling it again adds no second version."""
    follow_alias(workspace, name)
    candidate, versions = _newest(workspace, name, challenger), workspace.models.versions(name)
    champion, earlier = (
        versions[-1].version if versions else None,
        version_from(candidate.lineage.entry, versions),
    )
    stale = UsageError(f"The champion has changed since {candidate.name} passed the gate.", _AGAIN)
    if earlier and candidate.decision is None:
        raise UsageError(
            f"{candidate.name} is version {earlier.version} already, so nothing awaits approval."
        )
    if not earlier and champion != candidate.champion:
        raise stale
    decision = _decide(workspace, name, candidate, by, reason, approved=True)
    if not earlier:
        owe_announcement(workspace.jobs, candidate.lineage)
    try:
        lineage = candidate.lineage.model_copy(update={"approval": decision})
        version = workspace.models.add(name, lineage, after=candidate.champion)
    except ChampionChangedError:
        raise stale from None
    champion = max(champion or 0, version.version)
    repeat = "Nothing new awaits approval. " if earlier else ""
    now = "the champion" if champion == version.version else f"which version {champion} has replaced"
    return Decided(
        action="approve",
        message=f"{repeat}{candidate.name} was {describe_approval(decision)}. "
        f"It is version {version.version} of {name}, {now}.",
        version=champion,
        added=earlier is None,
        challenger=candidate.name,
        approval=decision,
    )


def reject(workspace: Workspace, name: str, challenger: str, by: str, reason: str) -> Decided:
    """No later run asks for the same model again."""
    candidate, versions = _newest(workspace, name, challenger), workspace.models.versions(name)
    if candidate.decision is None and (version := version_from(candidate.lineage.entry, versions)):
        raise UsageError(
            f"{candidate.name} is version {version.version} already.", "Use `retrainer model rollback`."
        )
    decision = _decide(workspace, name, candidate, by, reason, approved=False)
    return Decided(
        action="reject",
        message=f"{candidate.name} was {describe_approval(decision)}. Nothing was registered.",
        version=versions[-1].version if versions else None,
        challenger=candidate.name,
        approval=decision,
    )


def _newest(workspace: Workspace, name: str, wanted: str) -> Candidate:
    if not (found := candidates(workspace.store, name)):
        raise UsageError(
            f"No challenger of {name} awaits approval.", "Set promote.approval, and run the spec."
        )
    *older, newest = found
    # The same decision again, which changes nothing.
    if wanted != newest.name and (
        decided := [each for each in older if each.name == wanted and each.decision]
    ):
        return decided[-1]
    if newest.withdrawn:
        raise UsageError(
            f"Nothing awaits approval: a later run judged {newest.name} again, and turned it down.",
            "See that run's report.",
        )
    passed_over = {each.name for each in takewhile(lambda each: not each.decision, reversed(older))}
    if not wanted and not newest.decision and (others := sorted(passed_over - {newest.name})):
        raise UsageError(
            f"{newest.name} is newer, and has taken the place of {listed(others, 3)}.",
            f"Nothing was decided. Read the newer one's report, and name it: {newest.name}",
        )
    if wanted in ("", newest.name):
        return newest
    if wanted not in [each.name for each in older]:
        raise UsageError(
            f"{wanted!r} has not asked for approval.", f"The newest challenger that has is {newest.name}."
        )
    raise UsageError(
        f"A newer challenger, {newest.name}, has passed the gate since {wanted} did.",
        "Nothing was decided. Read the newer one's report, and decide on that.",
    )


def _decide(
    workspace: Workspace, name: str, candidate: Candidate, by: str, reason: str, *, approved: bool
) -> Approval:
    asked = Approval(approved=approved, by=by, at=datetime.now(UTC), reason=" ".join(reason.split()))
    stands = record_decision(workspace.store, name, candidate, asked)
    if stands.approved != approved:
        undo = (
            "`retrainer model rollback`" if stands.approved else f"`retrainer model promote {candidate.name}`"
        )
        raise UsageError(
            f"Nothing awaits approval: {candidate.name} was {describe_approval(stands)}.",
            f"To overrule that, use {undo}.",
        )
    return stands
