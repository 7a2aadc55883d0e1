"""Has the challenger and the champion predict the same holdout, and asks the gate for a verdict."""

from dataclasses import replace

from retrainer.core.errors import BuildError, JobError, RetrainerError
from retrainer.core.evaluation.bootstrap import all_scores
from retrainer.core.evaluation.challenger import reported_metric
from retrainer.core.evaluation.comparability import why_incomparable
from retrainer.core.evaluation.gate import Rival, judge, judge_reported
from retrainer.core.evaluation.load_predictions import (
    ScoringOutputs,
    constant_predictions,
    encode_predictions,
    holdout_of,
    load_scoring_outputs,
)
from retrainer.core.jobs.attempts import submit_or_attach
from retrainer.core.jobs.code_snapshot import bundled_code
from retrainer.core.jobs.polling import wait_for_job
from retrainer.core.jobs.requests import scoring_request
from retrainer.core.records import Judgement, Lineage, Run, Work
from retrainer.core.report.plot_data import plot_data_of
from retrainer.core.spec import Spec
from retrainer.core.workspace import Workspace


def evaluate_on_holdout(workspace: Workspace, spec: Spec, case: Judgement, run: Run) -> Judgement:
    data, challenger, champion = case.data, case.challenger, case.champion
    scoring: list[Work] = []

    def scored(model: Lineage) -> ScoringOutputs:
        code = bundled_code()
        workspace.resources.ensure_code(code)
        environment = workspace.resources.restore_environment(model.environment)
        request = scoring_request(spec, case.training.request, model, data, code.version, environment)
        scoring.append(submit_or_attach(workspace.jobs, request, run))
        try:
            scoring[-1] = wait_for_job(workspace.jobs, scoring[-1])
        except JobError:
            failed = workspace.jobs.get(scoring[-1].job.name) or scoring[-1].job
            scoring[-1] = scoring[-1].model_copy(update={"job": failed})
            raise
        return load_scoring_outputs(workspace.jobs, scoring[-1].job.name, model)

    ours = scored(challenger)
    why = why_incomparable(champion, data) if champion else None
    defending = champion.lineage if champion and not why else None
    holdout, unseen = holdout_of(
        workspace.resources, data, *((defending.data, defending.drifted_from) if defending else (None, None))
    )
    holdout, answers = (
        replace(holdout, slices=ours.slices),
        encode_predictions(ours.predictions, holdout.classes),
    )
    scores, theirs = (
        all_scores(holdout, answers),
        None if champion else constant_predictions(data, holdout, case.verdict.metric),
    )
    if defending and not unseen.any():
        why = "it was trained on every row of the holdout, or on later ones"
    elif defending:
        try:
            theirs = encode_predictions(scored(defending).predictions, holdout.classes).at(unseen)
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
            "exhibits": plot_data_of(holdout, models, ours.importance),
        }
    )


def evaluate_self_reported(spec: Spec, case: Judgement) -> Judgement:
    challenger, champion = case.challenger, case.champion
    metric, goal = reported_metric(spec, challenger)
    why = why_incomparable(champion, case.data) if champion else None
    theirs = champion.lineage.validation.get(metric) if champion and champion.lineage and not why else None
    rival = Rival(champion.version if champion else None, None, why)
    verdict = judge_reported(spec.promote, metric, goal, challenger.validation[metric], rival, theirs)
    return case.model_copy(
        update={"verdict": verdict, "challenger": challenger.model_copy(update={"metric": metric})}
    )


def _last_words(error: RetrainerError) -> str:
    return (error.log.splitlines() or [error.cause])[-1].removeprefix("Error: ")[:300]
