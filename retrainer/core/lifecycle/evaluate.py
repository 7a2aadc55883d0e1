"""Evaluates a run's challenger: scores it where that is needed, and asks the gate for a verdict."""

import json
import math
from collections.abc import Sequence
from typing import Any

from retrainer.core.base.events import LifecycleStep
from retrainer.core.data.comparability import is_overtaken
from retrainer.core.gate.challenger import reported_metric
from retrainer.core.gate.objective import built_in_metric, own_metric
from retrainer.core.gate.recipe import Change
from retrainer.core.gate.rivals import SEASONAL_NAIVE, Rival, reference_of, rival_for, why_it_does_not_count
from retrainer.core.gate.rules import ROUNDING, Evidence
from retrainer.core.gate.verdicts import verdict_on
from retrainer.core.jobs.context import RunContext
from retrainer.core.jobs.kinds.score import challenger_of, change_in, registered_as
from retrainer.core.jobs.kinds.train import baseline_request
from retrainer.core.jobs.running import run_job, run_step
from retrainer.core.records import Comparison, Dataset, Judgement, Lineage, ModelVersion, Run, Verdict, Work
from retrainer.core.records.formatting import counted, describe_metric, describe_rows_judged, rounded
from retrainer.core.records.jobs import gain
from retrainer.core.spec import Spec
from retrainer.core.workspace.protocols import Workspace
from retrainer.programs.common.files import PATHS_FILE
from retrainer.programs.dataset.column_roles import enough_rows
from retrainer.programs.metrics.table import metric_named, usable_metric


def evaluate_challenger(
    workspace: Workspace, spec: Spec, data: Dataset, training: Work, sweep: Work | None, run: Run
) -> Judgement:
    """Picks the challenger and judges it against the champion as it is now. Registers nothing."""
    context = RunContext(
        workspace, spec, run, data, {"train": training} | ({"sweep": sweep} if sweep else {})
    )
    challenger = challenger_of(context).model_copy(update={"flow_run": run.id, "spec": spec.as_loaded})
    versions = context.versions
    champion = versions[-1] if versions else None
    kept = Verdict(outcome="kept", reason="", metric=spec.promote.metric_name or challenger.metric)
    case = Judgement(
        verdict=kept, challenger=challenger, champion=champion, data=data, training=training, sweep=sweep
    )
    if earlier := registered_as(context):
        return _already_registered(context, case.model_copy(update={"rival": champion}), earlier)
    if newer := is_overtaken(data, versions):
        reason = f"Version {newer.version} was trained on a later snapshot of the data than this run has."
        return _saying(case, reason=reason)
    run_step(context, LifecycleStep.GATE)
    change = change_in(context)
    rival = rival_for(spec, versions, data, change)
    if data.task:
        case, serves_naive = _on_holdout(context, case, rival, change)
        if serves_naive:
            return _with_seasonal_naive(context, case)
    else:
        case = case.model_copy(update={"verdict": _self_reported(spec, case.challenger, rival, change)})
    case = _with_origin(spec, case.model_copy(update={"rival": rival.version}), versions, change)
    if champion and champion.lineage and rival.version is None:
        why = why_it_does_not_count(spec, champion.lineage.data, data)
        case = _saying(case, f"Version {champion.version} does not count, since {why}.")
    if case.verdict.outcome == "promoted" and spec.promote.refit and data.refit_until is not None:
        return _refitted(context, case)
    return case


def _saying(case: Judgement, *details: str, **changes: Any) -> Judgement:
    changes["details"] = (*case.verdict.details, *details)
    return case.model_copy(update={"verdict": case.verdict.model_copy(update=changes)})


def _on_holdout(context: RunContext, case: Judgement, rival: Rival, change: Change) -> tuple[Judgement, bool]:
    """With True for a forecast that loses to seasonal naive, if no champion beats that either."""
    # Imported here because NumPy and pandas would be much of an unchanged run.
    from retrainer.core.gate.comparisons import evidence_of
    from retrainer.core.lifecycle.holdout_scoring import score_holdout
    from retrainer.core.report.plot_data import plot_data_of
    from retrainer.core.report.slices import slice_tables

    spec, scored = context.spec, score_holdout(context, case.challenger, rival)
    holdout, data, asked, first = scored.holdout, case.data, case.verdict.metric, rival.version is None
    evidence = evidence_of(spec.promote, asked, holdout, scored.ours, scored.theirs, change, first=first)
    name, details, lead = rival.name, [], 0.0
    if evidence.naive and (faced := evidence.comparison):
        lead = gain(faced.rival, evidence.naive.rival, evidence.goal)
        if lead < -ROUNDING:
            score = f"{describe_metric(evidence.metric)} {rounded(faced.rival)}"
            details.append(f"{name.capitalize()} loses to seasonal naive ({score}), so it does not count.")
            naive, name = holdout.seasonal_naive(scored.ours), SEASONAL_NAIVE
            evidence = evidence_of(spec.promote, asked, holdout, scored.ours, naive, change, first=True)
    rows = f"on {describe_rows_judged(data, len(holdout.truth))}"
    verdict = verdict_on(spec.promote, evidence, name, rows, scored.incomparable)
    others = {rival.name: scored.theirs} if scored.theirs and not first else {}
    plots = plot_data_of(holdout, {"challenger": scored.ours} | others, scored.outputs.importance)
    usual = usable_metric(metric_named(built_in_metric(spec, data)), scored.ours.probabilities)
    paths = json.loads(context.workspace.resources.part(data, PATHS_FILE)) if scored.outputs.mistakes else {}
    mistakes = [each | {"path": paths.get(each["name"], "")} for each in scored.outputs.mistakes or ()]
    plots = plots.model_copy(
        update={
            "slices": slice_tables(data, holdout, scored.ours, usual),
            "mistakes": mistakes,
            "series": scored.outputs.series or {},
        }
    )
    used, threshold = holdout.metric(evidence.metric), scored.challenger.threshold
    if scored.ours.bounds is not None:
        details.append(_of_a_forecast(holdout.all_scores(scored.ours), holdout.truth, scored.ours.bounds))
    if evidence.metric != asked:
        who = "challenger" if scored.ours.probabilities is None else "champion"
        details.append(f"The {who} gives no probabilities, so {evidence.metric} stands in for {asked}.")
    if data.positive is not None and (used.needs_positive or used.is_own or threshold is not None):
        cut = f", which the challenger gives from a probability of {threshold:.3g}" if threshold else ""
        details.append(f"The positive class is {data.positive!r}{cut}.")
    found = {"verdict": verdict, "challenger": scored.challenger, "scoring": scored.jobs, "exhibits": plots}
    is_open = spec.promote.when not in ("always", "never") and evidence.comparison is not None
    return _saying(
        case.model_copy(update=found), *details
    ), is_open and evidence.loses_to_naive and lead <= ROUNDING


def _of_a_forecast(scores: dict[str, float], truth: Any, bounds: Any) -> str:
    inside = ((bounds[:, 0] <= truth) & (truth <= bounds[:, 1])).mean()
    beside = [
        f"{describe_metric(n)} {rounded(scores[n])}" for n in ("mase", "wape", "quantile_loss") if n in scores
    ]
    return f"It has {', '.join(beside) or 'no score'}. Its 80% bounds hold {inside:.0%} of the values."


def _with_seasonal_naive(context: RunContext, lost: Judgement) -> Judgement:
    """Seasonal naive becomes the challenger, so that it is registered and served like any model."""
    training = run_job(context, baseline_request(context))
    case = evaluate_challenger(context.workspace, context.spec, lost.data, training, None, context.run)
    verdict, theirs = case.verdict, lost.verdict
    assert theirs.challenger is not None
    assert theirs.baseline is not None
    scores = (
        f"{describe_metric(theirs.metric)} {rounded(theirs.challenger)} against {rounded(theirs.baseline)}"
    )
    lead = f"No model beats seasonal naive ({scores})"
    if verdict.outcome == "promoted":
        case = _saying(case, reason=f"{lead}, so seasonal naive is served.")
    else:
        case = _saying(case, reason=f"{lead}, so that became the challenger. {verdict.reason}")
    return case.model_copy(update={"replaced": (lost.training, *lost.scoring)})


def _self_reported(spec: Spec, challenger: Lineage, rival: Rival, change: Change) -> Verdict:
    metric, goal = reported_metric(spec, challenger)
    ours, found, baseline = challenger.validation[metric], None, None if rival.version else True
    if rival.model and (theirs := rival.model.validation.get(metric)) is not None:
        lead = gain(ours, theirs, goal)
        found = Comparison(label="", rows=0, challenger=ours, rival=theirs, gain=lead, low=lead, high=lead)
    evidence = Evidence(metric, goal, ours, (ours, goal), found, (), baseline, True, change)
    why = rival.incomparable or f"that logged no {metric}"
    return verdict_on(spec.promote, evidence, rival.name, "self-reported", why)


def _with_origin(spec: Spec, case: Judgement, versions: Sequence[ModelVersion], change: Change) -> Judgement:
    """Records in the lineage how the challenger relates to the champion."""
    origin: dict[str, Any] = {"metric": case.verdict.metric, "forced": spec.promote.when == "always"}
    if case.rival and (before := versions[-1].lineage):
        origin["rivals_columns"] = tuple(before.columns)
    if change.is_routine and (reference := reference_of(versions)).lineage:
        # The holdout of a forecast is as long, however few of its rows are new.
        checked, enough = (
            case.data.new_rows,
            0 if case.data.series else enough_rows(reference.lineage.data.rows),
        )
        few = checked is not None and not checked.accepted and 0 < (checked.rows or 0) < enough
        origin |= {"follows": versions[-1].version, "provisional": few}
        if few and checked and case.verdict.outcome == "promoted":
            since = f"With {counted(checked.rows or 0, 'new row')} since version {reference.version}"
            case = _saying(
                case, f"{since}, the score rests on earlier rows too. Later runs check them again."
            )
    return case.model_copy(update={"challenger": case.challenger.model_copy(update=origin)})


def _refitted(context: RunContext, case: Judgement) -> Judgement:
    from retrainer.core.lifecycle.holdout_scoring import refit

    judged, champion = case.challenger, case.champion.lineage if case.champion and case.rival else None
    done = refit(context, judged)
    found = {"scoring": (*case.scoring, done.scoring), "refit": done.work, "challenger": done.model or judged}
    case = case.model_copy(update=found)
    if done.model:
        return _saying(case, f"It was then refitted on all {done.model.trained_rows:,} rows.")
    failed = "refit on all the rows is clearly worse even on rows that it has seen"
    if champion and not judged.forced and (champion.trained_until or -math.inf) > (judged.trained_until or 0):
        reason = f"The challenger's {failed}, and without it the challenger is staler than the champion."
        return _saying(case, outcome="kept", rule="refit", reason=reason)
    return _saying(case, f"Its {failed}, so it is registered as it was judged.")


def _already_registered(context: RunContext, case: Judgement, version: ModelVersion) -> Judgement:
    """A model that was registered once is never promoted again, so it needs no scoring."""
    lineage, champion, challenger = version.lineage, case.champion, case.challenger
    assert lineage is not None
    assert champion is not None
    is_alike = champion.lineage and lineage.data.id == champion.lineage.data.id != ""
    reason = f"The same data, code and inputs already gave version {version.version}"
    if champion.lineage is None or champion.lineage.source != lineage.source:
        reason += f", which version {champion.version} has replaced since"
    if swept := case.sweep is not None and not case.sweep.reused and lineage.flow_run != context.run.id:
        reason = f"No trial beat the training job, which is already version {version.version}"
    if (naive := lineage.baseline.get(lineage.metric)) is not None and lineage.score is not None:
        scores = f"{describe_metric(lineage.metric)} {rounded(lineage.score)} against {rounded(naive)}"
        reason += f" ({scores} for seasonal naive)"
    verdict = Verdict(
        baseline=naive,
        outcome="kept" if swept else "unchanged",
        reason=f"{reason}.",
        metric=lineage.metric,
        challenger=lineage.score,
        champion=champion.lineage.holdout.get(lineage.metric) if champion.lineage and is_alike else None,
        self_reported=lineage.data.task is None,
    )
    case = case.model_copy(update={"verdict": verdict, "challenger": lineage})
    if not (function := own_metric(context.spec)) or function == lineage.function:
        return case
    from retrainer.core.lifecycle.holdout_scoring import score_holdout

    scored = score_holdout(context, challenger, Rival())
    score = scored.challenger.holdout[function.name]
    said = f"With the function as it is now, that model scores {function.name} {rounded(score)}."
    both = {"challenger": score, "champion": score if verdict.champion == verdict.challenger else None}
    return _saying(case.model_copy(update={"scoring": scored.jobs}), said, metric=function.name, **both)
