"""Has the challenger and the champion predict the same holdout, and asks the gate for a verdict."""

import tempfile
from pathlib import Path

from retrainer.core.attempts import submit
from retrainer.core.challenger import choose_challenger
from retrainer.core.code import bundled_code
from retrainer.core.datasets import incomparability
from retrainer.core.errors import BuildError, JobError, RetrainerError
from retrainer.core.gate import Defender, judge
from retrainer.core.records import Dataset, Judgement, Lineage, ModelVersion, Run, Verdict, Work, version_from
from retrainer.core.requests import scoring_request
from retrainer.core.spec import Spec
from retrainer.core.waiting import wait
from retrainer.core.workspace import Workspace
from retrainer.training.errors import listed
from retrainer.training.predictions import PREDICTIONS_FILE, read_as_text


def judge_challenger(
    workspace: Workspace, spec: Spec, data: Dataset, training: Work, sweep: Work | None, run: Run
) -> Judgement:
    challenger = choose_challenger(data, training, sweep)
    versions = workspace.models.versions(spec.name)
    champion = versions[-1] if versions else None
    scoring: list[Work] = []

    def scores_of(model: Lineage) -> dict[str, float]:
        code = bundled_code()
        workspace.resources.ensure_code(code)
        environment = workspace.resources.restore_environment(model.environment)
        request = scoring_request(spec, training.request, model, data, code.version, environment)
        scoring.append(submit(workspace.jobs, request, run))
        try:
            scoring[-1] = wait(workspace.jobs, scoring[-1])
        except JobError:
            failed = workspace.jobs.get(scoring[-1].job.name) or scoring[-1].job
            scoring[-1] = scoring[-1].model_copy(update={"job": failed})
            raise
        return _scores(workspace, data, model, scoring[-1].job.name)

    def defender(version: ModelVersion) -> Defender:
        if (why := incomparability(version, data)) or version.lineage is None:
            return Defender(version.version, {}, why)
        try:
            return Defender(version.version, scores_of(version.lineage))
        except (JobError, BuildError) as error:
            last = scoring[-1].job
            # Neither says anything about the champion.
            if last.status == "cancelled" or (last.failure and last.failure.kind == "quota"):
                raise
            return Defender(version.version, {}, f"it could not score today's holdout ({_last_words(error)})")

    earlier = version_from(challenger.source, versions)
    if earlier and earlier.lineage:
        challenger = earlier.lineage
        verdict = _already_registered(earlier, versions[-1], sweep, run)
    else:
        scores = scores_of(challenger)
        metric = spec.promote.metric or challenger.metric
        verdict = judge(spec.promote, metric, scores, defender(champion) if champion else None)
        challenger = challenger.model_copy(
            update={
                "metric": verdict.metric,
                "holdout": scores,
                "jobs": (*challenger.jobs, scoring[0].job.name),
                "flow_run": run.id,
            }
        )
    return Judgement(
        verdict=verdict,
        challenger=challenger,
        champion=champion,
        data=data,
        training=training,
        sweep=sweep,
        scoring=tuple(scoring),
    )


def _scores(workspace: Workspace, data: Dataset, model: Lineage, job: str) -> dict[str, float]:
    from retrainer.training.metrics import labels_in, score

    with tempfile.TemporaryDirectory() as folder:
        workspace.jobs.download(job, "predictions", Path(folder))
        predictions = read_as_text(Path(folder, PREDICTIONS_FILE))
    if data.task == "classification" and (
        foreign := sorted(labels_in(predictions) - model.data.labels.keys())
    ):
        raise JobError(
            f"The model of {model.source} answers {listed(foreign, 4)}, but the target holds "
            f"{listed(model.data.labels, 4)}.",
            "Nothing was registered. Fit the model on the target's own labels, or decode them inside it.",
        )
    return score(data.task, workspace.resources.holdout_labels(data), predictions)


def _last_words(error: RetrainerError) -> str:
    return (error.log.splitlines() or [error.cause])[-1].removeprefix("Error: ")[:300]


def _already_registered(
    version: ModelVersion, champion: ModelVersion, sweep: Work | None, run: Run
) -> Verdict:
    """A model that was registered once is never promoted again, so it needs no scoring."""
    lineage = version.lineage
    assert lineage is not None
    score = lineage.holdout.get(lineage.metric)
    comparable = (
        champion.lineage if champion.lineage and champion.lineage.data.id == lineage.data.id else None
    )
    reason = f"The same data, code and inputs already gave version {version.version}."
    if version != champion:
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
    )
