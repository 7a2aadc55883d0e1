"""Decides whether the challenger needs a contest with the champion, and what may overrule one."""

from retrainer.core.evaluation.challenger import choose_challenger
from retrainer.core.evaluation.comparability import is_overtaken
from retrainer.core.evaluation.rollback_guard import undoes_rollback, with_trainers
from retrainer.core.records import Dataset, Judgement, ModelVersion, Run, Verdict, Work, version_from
from retrainer.core.spec import Spec
from retrainer.core.workspace import Workspace


def evaluate_challenger(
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
    # Only now, since it imports pandas, which would be much of an unchanged run.
    from retrainer.core.evaluation.holdout_scoring import evaluate_on_holdout, evaluate_self_reported

    case = (
        evaluate_on_holdout(workspace, spec, case, run) if data.task else evaluate_self_reported(spec, case)
    )
    known = with_trainers(workspace.jobs, versions)
    undone = undoes_rollback(challenger, known, default_environment=spec.environment.is_default)
    if undone and spec.promote.when != "always" and case.verdict.outcome == "promoted":
        reason = (
            f"{case.verdict.reason} But it is trained as version {undone.version} was, which was rolled back."
        )
        return case.model_copy(
            update={"verdict": case.verdict.model_copy(update={"outcome": "kept", "reason": reason})}
        )
    return case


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
