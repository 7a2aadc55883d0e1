"""Acts on a verdict, once, however often and from however many processes it is asked to."""

from retrainer.core.base.hashing import digest
from retrainer.core.errors import ChampionChangedError
from retrainer.core.lifecycle.evaluate import evaluate_challenger
from retrainer.core.records import Judgement, Promotion, Run, version_from
from retrainer.core.registry.announcement import owe_announcement
from retrainer.core.registry.approval import hold_for_approval, withdraw
from retrainer.core.registry.rollback import follow_alias
from retrainer.core.spec import Spec
from retrainer.core.workspace.protocols import Workspace

JUDGED_TAG = "retrainer.judged"


def apply_verdict(workspace: Workspace, spec: Spec, judgement: Judgement, run: Run) -> Promotion:
    """Registers a challenger that won. If the champion has changed meanwhile, it is first judged again."""
    follow_alias(workspace, spec.name)
    while True:
        try:
            return _act(workspace, spec, judgement, run)
        except ChampionChangedError:
            judgement = evaluate_challenger(
                workspace, spec, judgement.data, judgement.training, judgement.sweep, run
            )


def _act(workspace: Workspace, spec: Spec, judgement: Judgement, run: Run) -> Promotion:
    verdict, challenger, champion = judgement.verdict, judgement.challenger, judgement.champion
    after = champion.version if champion else None
    if verdict.outcome == "promoted":
        if spec.promote.approval:
            if isinstance(held := hold_for_approval(workspace, spec.name, judgement, run), Promotion):
                return held
            challenger = held
        owe_announcement(workspace.jobs, challenger)
        version = workspace.models.add(spec.name, challenger, after=after)
        if version.lineage and version.lineage.flow_run == run.id:
            return Promotion(judgement=judgement, outcome="promoted", reason=verdict.reason, champion=version)
        reason = f"Another run has just registered this model as version {version.version}."
        return Promotion(
            judgement=judgement,
            outcome="unchanged",
            reason=reason,
            champion=workspace.models.versions(spec.name)[-1],
        )
    if spec.promote.approval and verdict.outcome != "unchanged":
        withdraw(workspace, spec.name, challenger)
    if version_from(challenger.source, workspace.models.versions(spec.name)) and (
        verdict.outcome == "unchanged" or not judgement.scoring
    ):
        # Registered earlier. Adding it again completes a registration that a crash cut short.
        workspace.models.add(spec.name, challenger, after=after)
    elif _was_turned_down_before(workspace, spec, judgement, run):
        if verdict.outcome == "incomparable":
            # It stays a failure until someone acts, though people are told only once.
            return Promotion(
                judgement=judgement,
                outcome="incomparable",
                reason=verdict.reason,
                champion=champion,
                repeated=True,
            )
        why = verdict.reason[0].lower() + verdict.reason[1:]
        reason = f"Nothing has changed since it was turned down: {why}"
        return Promotion(judgement=judgement, outcome="unchanged", reason=reason, champion=champion)
    return Promotion(judgement=judgement, outcome=verdict.outcome, reason=verdict.reason, champion=champion)


def _was_turned_down_before(workspace: Workspace, spec: Spec, judgement: Judgement, run: Run) -> bool:
    """A rejection is reported once. Its job records the question, so that asking again gives `unchanged`."""
    after = judgement.champion.version if judgement.champion else None
    question = digest([judgement.challenger.source, after, spec.promote.model_dump(exclude_defaults=True)])
    job = (judgement.scoring[0] if judgement.scoring else judgement.sweep or judgement.training).job
    asked, _, asked_by = job.tags.get(JUDGED_TAG, "").partition(" ")
    if asked != question:
        workspace.jobs.tag(job.name, {JUDGED_TAG: f"{question} {run.id}"})
        return False
    return asked_by != run.id and all(work.reused for work in judgement.works)
