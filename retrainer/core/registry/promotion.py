"""Acts on a verdict, once, however often and from however many processes it is asked to."""

from retrainer.core.errors import ChampionChangedError
from retrainer.core.evaluation.evaluate import evaluate_challenger
from retrainer.core.jobs.fingerprint import digest
from retrainer.core.records import Judgement, ModelVersion, Outcome, Run, version_from
from retrainer.core.spec import Spec
from retrainer.core.workspace import Workspace

JUDGED_TAG = "retrainer.judged"


def apply_verdict(workspace: Workspace, spec: Spec, judgement: Judgement, run: Run) -> Judgement:
    """The judgement as it finally stands, with the champion after the run."""
    while True:
        try:
            return _act(workspace, spec, judgement, run)
        except ChampionChangedError:
            judgement = evaluate_challenger(
                workspace, spec, judgement.data, judgement.training, judgement.sweep, run
            )


def _act(workspace: Workspace, spec: Spec, judgement: Judgement, run: Run) -> Judgement:
    verdict, challenger, champion = judgement.verdict, judgement.challenger, judgement.champion
    after = champion.version if champion else None
    if verdict.outcome == "promoted":
        version = workspace.models.add(spec.name, challenger, after=after)
        if version.lineage and version.lineage.flow_run == run.id:
            return _ending(judgement, "promoted", verdict.reason, version)
        reason = f"Another run has just registered this model as version {version.version}."
        return _ending(judgement, "unchanged", reason, workspace.models.versions(spec.name)[-1])
    if version_from(challenger.source, workspace.models.versions(spec.name)) and not judgement.scoring:
        # Registered earlier. Adding it again completes a registration that a crash cut short.
        workspace.models.add(spec.name, challenger, after=after)
        return judgement

    # A rejection is news once. Its job remembers the question, so that asking again says `unchanged`.
    question = digest([challenger.source, after, spec.promote.model_dump(exclude_defaults=True)])
    job = (judgement.scoring[0] if judgement.scoring else judgement.sweep or judgement.training).job
    asked, _, asked_by = job.tags.get(JUDGED_TAG, "").partition(" ")
    if asked != question:
        workspace.jobs.tag(job.name, {JUDGED_TAG: f"{question} {run.id}"})
    elif asked_by != run.id and all(
        w.reused for w in (judgement.training, judgement.sweep, *judgement.scoring) if w
    ):
        reason = f"Nothing has changed since this challenger was turned down. {verdict.reason}"
        return _ending(judgement, "unchanged", reason, champion)
    return judgement


def _ending(judgement: Judgement, outcome: Outcome, reason: str, champion: ModelVersion | None) -> Judgement:
    verdict = judgement.verdict.model_copy(update={"outcome": outcome, "reason": reason})
    return judgement.model_copy(update={"verdict": verdict, "champion": champion})
