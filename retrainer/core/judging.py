"""Has the challenger and the champion predict the same holdout, and asks the gate for a verdict."""

from dataclasses import replace

from retrainer.core.attempts import submit
from retrainer.core.bootstrap import all_scores
from retrainer.core.challenger import choose_challenger, reported_metric
from retrainer.core.code import bundled_code
from retrainer.core.errors import BuildError, JobError, RetrainerError
from retrainer.core.exhibits import exhibits_of
from retrainer.core.fairness import incomparability, is_overtaken, undoes_rollback
from retrainer.core.gate import Rival, judge, judge_reported
from retrainer.core.records import Dataset, Judgement, Lineage, ModelVersion, Run, Verdict, Work, version_from
from retrainer.core.requests import scoring_request
from retrainer.core.scored import Scored, answers_of, constant_answers, holdout_of, scored_by
from retrainer.core.spec import Spec
from retrainer.core.waiting import wait
from retrainer.core.workspace import Workspace


def judge_challenger(
    workspace: Workspace, spec: Spec, data: Dataset, training: Work, sweep: Work | None, run: Run
) -> Judgement:
    challenger = choose_challenger(data, training, sweep).model_copy(update={"flow_run": run.id})
    versions = workspace.models.versions(spec.name)
    champion = versions[-1] if versions else None
    case = Judgement(
        verdict=Verdict(outcome="kept", reason="", metric=spec.promote.metric or challenger.metric),
        challenger=challenger,
        champion=champion,
        rival=champion,
        data=data,
        training=training,
        sweep=sweep,
    )
    if (earlier := version_from(challenger.source, versions)) and earlier.lineage:
        verdict = _already_registered(earlier, versions[-1], sweep, run)
        return case.model_copy(update={"verdict": verdict, "challenger": earlier.lineage})
    if newer := is_overtaken(data, versions):
        reason = f"Version {newer.version} was trained on a later snapshot of the data than this run has."
        return case.model_copy(update={"verdict": case.verdict.model_copy(update={"reason": reason})})
    case = _on_the_holdout(workspace, spec, case, run) if data.task else _as_reported(spec, case)
    undone = undoes_rollback(challenger, versions) if spec.promote.when != "always" else None
    if undone and case.verdict.outcome == "promoted":
        reason = (
            f"{case.verdict.reason} But it is trained as version {undone.version} was, which was rolled back."
        )
        return case.model_copy(
            update={"verdict": case.verdict.model_copy(update={"outcome": "kept", "reason": reason})}
        )
    return case


def _on_the_holdout(workspace: Workspace, spec: Spec, case: Judgement, run: Run) -> Judgement:
    data, challenger, champion = case.data, case.challenger, case.champion
    scoring: list[Work] = []

    def scored(model: Lineage) -> Scored:
        code = bundled_code()
        workspace.resources.ensure_code(code)
        environment = workspace.resources.restore_environment(model.environment)
        request = scoring_request(spec, case.training.request, model, data, code.version, environment)
        scoring.append(submit(workspace.jobs, request, run))
        try:
            scoring[-1] = wait(workspace.jobs, scoring[-1])
        except JobError:
            failed = workspace.jobs.get(scoring[-1].job.name) or scoring[-1].job
            scoring[-1] = scoring[-1].model_copy(update={"job": failed})
            raise
        return scored_by(workspace.jobs, scoring[-1].job.name, model)

    ours = scored(challenger)
    why = incomparability(champion, data) if champion else None
    defending = champion.lineage if champion and not why else None
    holdout, unseen = holdout_of(
        workspace.resources, data, *((defending.data, defending.drifted_from) if defending else (None, None))
    )
    holdout, answers = replace(holdout, slices=ours.slices), answers_of(ours.predictions, holdout.classes)
    scores, theirs = (
        all_scores(holdout, answers),
        None if champion else constant_answers(data, holdout, case.verdict.metric),
    )
    if defending and not unseen.any():
        why = "it was trained on every row of the holdout, or on later ones"
    elif defending:
        try:
            theirs = answers_of(scored(defending).predictions, holdout.classes).at(unseen)
            holdout, answers = holdout.at(unseen), answers.at(unseen)
        except (JobError, BuildError) as error:
            last = scoring[-1].job
            # Neither says anything about the champion.
            if last.status == "cancelled" or (last.failure and last.failure.kind == "quota"):
                raise
            why = f"it could not score today's holdout ({_last_words(error)})"
    rival = Rival(champion.version if champion else None, theirs, why)
    verdict = judge(spec.promote, case.verdict.metric, holdout, answers, rival)
    if seen := data.holdout_rows - len(holdout.truth):
        aside = f" {seen:,} of the holdout's rows were left out, since the champion may have trained on them."
        verdict = verdict.model_copy(update={"reason": verdict.reason + aside})
    models = {"challenger": answers} | ({f"version {rival.version}": theirs} if theirs and champion else {})
    drifted_from = defending.drifted_from if defending else None
    if defending and verdict.on_new_rows:
        drifted_from = defending.data.model_copy(update={"profile": None})
    judged = {
        "drifted_from": drifted_from,
        "metric": verdict.metric,
        "holdout": scores,
        "jobs": (*challenger.jobs, scoring[0].job.name),
    }
    return case.model_copy(
        update={
            "verdict": verdict,
            "challenger": challenger.model_copy(update=judged),
            "scoring": tuple(scoring),
            "exhibits": exhibits_of(holdout, models, ours.importance),
        }
    )


def _as_reported(spec: Spec, case: Judgement) -> Judgement:
    challenger, champion = case.challenger, case.champion
    metric, goal = reported_metric(spec, challenger)
    why = incomparability(champion, case.data) if champion else None
    theirs = champion.lineage.validation.get(metric) if champion and champion.lineage and not why else None
    rival = Rival(champion.version if champion else None, None, why)
    verdict = judge_reported(spec.promote, metric, goal, challenger.validation[metric], rival, theirs)
    return case.model_copy(
        update={"verdict": verdict, "challenger": challenger.model_copy(update={"metric": metric})}
    )


def _last_words(error: RetrainerError) -> str:
    return (error.log.splitlines() or [error.cause])[-1].removeprefix("Error: ")[:300]


def _already_registered(
    version: ModelVersion, champion: ModelVersion, sweep: Work | None, run: Run
) -> Verdict:
    """A model that was registered once is never promoted again, so it needs no scoring."""
    lineage = version.lineage
    assert lineage is not None
    score = lineage.score
    comparable = (
        champion.lineage if champion.lineage and lineage.data.id == champion.lineage.data.id != "" else None
    )
    reason = f"The same data, code and inputs already gave version {version.version}."
    if champion.lineage is None or champion.lineage.source != lineage.source:
        reason += f" Version {champion.version} has replaced it since, and stays the champion."
    swept = sweep is not None and not sweep.reused and lineage.flow_run != run.id
    return Verdict(
        outcome="kept" if swept else "unchanged",
        reason=f"No trial beat the training job, which is already version {version.version}."
        if swept
        else reason,
        metric=lineage.metric,
        challenger=score,
        champion=comparable.holdout.get(lineage.metric) if comparable else None,
        self_reported=lineage.data.task is None,
    )
