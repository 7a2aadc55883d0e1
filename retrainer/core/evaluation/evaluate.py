"""Evaluates a run's challenger: scores it where that is needed, and asks the gate for a verdict."""

import math
from dataclasses import dataclass, field, replace

from retrainer.core.checks.leaks import leaks_left_behind
from retrainer.core.evaluation.challenger import choose_challenger, reported_metric
from retrainer.core.evaluation.comparability import is_overtaken, why_incomparable
from retrainer.core.evaluation.recipe import Change, change_since
from retrainer.core.evaluation.rollback_guard import undoes_rollback, with_trainers
from retrainer.core.jobs.objective import own_metric
from retrainer.core.records import (
    Dataset,
    Judgement,
    Lineage,
    ModelVersion,
    PlotData,
    Run,
    Verdict,
    Work,
    version_judged_as,
)
from retrainer.core.spec import Spec
from retrainer.core.workspace import Workspace
from retrainer.training.common.errors import listed


@dataclass(frozen=True)
class _Evaluation:
    verdict: Verdict
    # As it would be registered, with its scores.
    challenger: Lineage
    scoring: tuple[Work, ...] = ()
    plot_data: PlotData = field(default_factory=PlotData)
    refit: Work | None = None

    def adding(self, sentence: str, **changes: object) -> "_Evaluation":
        reason = f"{self.verdict.reason} {sentence}"
        return replace(self, verdict=self.verdict.model_copy(update={"reason": reason, **changes}))


def evaluate_challenger(
    workspace: Workspace, spec: Spec, data: Dataset, training: Work, sweep: Work | None, run: Run
) -> Judgement:
    """Picks the challenger and judges it against the champion as it is now. Registers nothing."""
    challenger = choose_challenger(data, training, sweep).model_copy(update={"flow_run": run.id})
    versions = workspace.models.versions(spec.name)
    champion = rival = versions[-1] if versions else None
    if (earlier := version_judged_as(challenger.source, versions)) and earlier.lineage:
        found = _Evaluation(_already_registered(earlier, versions[-1], sweep, run), earlier.lineage)
        if (function := own_metric(spec)) and function != earlier.lineage.function:
            found = _scored_again(workspace, spec, training, found, challenger, run)
    elif newer := is_overtaken(data, versions):
        reason = f"Version {newer.version} was trained on a later snapshot of the data than this run has."
        metric = spec.promote.metric_name or challenger.metric
        found = _Evaluation(Verdict(outcome="kept", reason=reason, metric=metric), challenger)
    else:
        known = with_trainers(workspace.jobs, versions)
        undone = undoes_rollback(challenger, known, default_environment=spec.environment.is_default)
        rolled_back = undone.version if undone else None
        defending = champion.lineage if champion else None
        # No honest model could beat a champion that reads the answer from a column.
        if leaks := leaks_left_behind(defending.data, data) if defending else []:
            rival = defending = None
        change = change_since(defending, workspace.jobs, spec, data, (sweep or training).request)
        if data.task:
            found = _on_holdout(workspace, spec, training, challenger, rival, rolled_back, change, run)
        else:
            found = _self_reported(spec, challenger, champion, rolled_back, change)
        if champion and leaks:
            found = found.adding(
                f"Version {champion.version} does not count, since it was trained on {listed(leaks)}, "
                "a leak that is now left out."
            )
        if spec.refits and found.verdict.outcome == "promoted":
            found = _refitted(workspace, spec, found, training, sweep, defending, run)
    return Judgement(
        verdict=found.verdict,
        challenger=found.challenger,
        champion=champion,
        rival=rival,
        refit=found.refit,
        data=data,
        training=training,
        sweep=sweep,
        scoring=found.scoring,
        exhibits=found.plot_data,
    )


def _on_holdout(
    workspace: Workspace,
    spec: Spec,
    training: Work,
    challenger: Lineage,
    champion: ModelVersion | None,
    rolled_back: int | None,
    change: Change,
    run: Run,
) -> _Evaluation:
    # Only now, since these import NumPy and pandas, which would be much of an unchanged run.
    from retrainer.core.evaluation.holdout_scoring import score_holdout
    from retrainer.core.evaluation.verdicts import judge
    from retrainer.core.report.plot_data import plot_data_of

    scored = score_holdout(workspace, spec, challenger.data, training.request, challenger, champion, run)
    holdout, rival, defending = scored.holdout, scored.rival, scored.defending
    verdict = judge(
        spec.promote,
        spec.promote.metric_name or challenger.metric,
        holdout,
        scored.challenger,
        rival,
        left_out=challenger.data.holdout_rows - len(holdout.truth),
        rolled_back=rolled_back,
        change=change,
        threshold=scored.threshold,
    )
    drifted_from = defending.drifted_from if defending else None
    if defending and verdict.on_new_rows:
        drifted_from = defending.data.model_copy(update={"profile": None})
    learned = {
        "drifted_from": drifted_from,
        "metric": verdict.metric,
        "holdout": scored.scores,
        "threshold": scored.threshold,
        "classes": scored.classes,
        "function": own_metric(spec),
        "skill": scored.skill,
        "jobs": (*challenger.jobs, scored.jobs[0].job.name),
    }
    models = {"challenger": scored.challenger}
    if champion and rival.predictions:
        models[f"version {champion.version}"] = rival.predictions
    plot_data = plot_data_of(holdout, models, scored.importance)
    found = _Evaluation(verdict, challenger.model_copy(update=learned), scored.jobs, plot_data)
    if defending and defending.refit_of and verdict.champion is not None:
        return found.adding("The champion's score is that of its model before the refit.")
    return found


def _scored_again(
    workspace: Workspace, spec: Spec, training: Work, found: _Evaluation, challenger: Lineage, run: Run
) -> _Evaluation:
    """A registered model's score on a function that has been edited since."""
    from retrainer.core.evaluation.holdout_scoring import score_holdout

    scored = score_holdout(workspace, spec, challenger.data, training.request, challenger, None, run)
    metric = str(spec.promote.metric_name)
    score = scored.scores[metric]
    champion = score if found.verdict.champion == found.verdict.challenger else None
    said = f"With the function as it is now, that model scores {metric} {score:.4f} on the holdout."
    return replace(found, scoring=scored.jobs).adding(
        said, metric=metric, challenger=score, champion=champion
    )


def _refitted(
    workspace: Workspace,
    spec: Spec,
    won: _Evaluation,
    training: Work,
    sweep: Work | None,
    champion: Lineage | None,
    run: Run,
) -> _Evaluation:
    from retrainer.core.evaluation.refit import refit

    judged = won.challenger
    if judged.data.refit_until is None:
        return won.adding("It is not refitted, since an earlier release prepared this version of the data.")
    behind = any(each.gain < 0 for each in won.verdict.comparisons[:1]) and not won.verdict.on_new_rows
    rival = (
        (won.scoring[1].job.name, champion) if champion and behind and spec.promote.when == "auto" else None
    )
    done = refit(workspace, spec, judged, training, sweep, rival, run)
    won = replace(won, scoring=(*won.scoring, done.scoring), refit=done.work)
    if found := done.defeat:
        return won.adding(
            f"But even its refit on all the rows scores only {found.challenger:.4f}.", outcome="kept"
        )
    if (found := done.disagreement) is None:
        return replace(won, challenger=done.model).adding(
            f"It was refitted on all {done.model.trained_rows:,} rows."
        )
    worse = f"But its refit on all the rows scores {found.challenger:.4f} against {found.rival:.4f}"
    if champion and (champion.trained_until or -math.inf) > (judged.trained_until or math.inf):
        return won.adding(
            f"{worse}, and without the refit it has older rows than the champion.", outcome="kept"
        )
    return won.adding(f"{worse}, so it is registered as it was judged.")


def _self_reported(
    spec: Spec, challenger: Lineage, champion: ModelVersion | None, rolled_back: int | None, change: Change
) -> _Evaluation:
    from retrainer.core.evaluation.decision import Rival
    from retrainer.core.evaluation.verdicts import judge_reported

    metric, goal = reported_metric(spec, challenger)
    why = why_incomparable(champion, challenger.data) if champion else None
    theirs = champion.lineage.validation.get(metric) if champion and champion.lineage and not why else None
    rival, ours = Rival(champion.version if champion else None, None, why), challenger.validation[metric]
    verdict = judge_reported(
        spec.promote, metric, goal, ours, rival, theirs, rolled_back=rolled_back, change=change
    )
    return _Evaluation(verdict, challenger.model_copy(update={"metric": metric}))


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
