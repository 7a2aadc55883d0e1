"""Scoring jobs: one model predicts the holdout, in its own environment."""

import json
from contextlib import suppress
from typing import Any

from retrainer.core.gate.challenger import choose_challenger
from retrainer.core.gate.recipe import Change, change_since
from retrainer.core.gate.rivals import Rival, rival_for
from retrainer.core.jobs.context import NotYetKnownError, RunContext
from retrainer.core.jobs.kinds import sweep, train
from retrainer.core.jobs.requests import is_due, pictures_for, program_request
from retrainer.core.records import Asset, Dataset, JobRequest, Lineage, ModelVersion, Work, version_judged_as
from retrainer.core.spec import Spec
from retrainer.programs.dataset.column_roles import find_column

# Marks a scoring job that reads numbers to their last digit. One without it used pandas' default parser.
EXACT_SETTING = "exact_numbers"


def scoring_request(
    spec: Spec,
    training: JobRequest,
    model: Lineage,
    data: Dataset | None = None,
    *,
    importance: bool = True,
    matching: dict[str, Any] | None = None,
    series: int | None = None,
) -> JobRequest:
    """It runs where `training` did, on the model's own data unless other is given.

    Feature importance is most of the job. With `matching`, it also finds the held-out rows that the model has
    not trained on. With `series`, a forecast is made of only about that many.
    """
    data = data or model.data
    slices = [find_column(name, data.columns, "promote.slices") for name in spec.promote.slices]
    classes = {"classes": json.dumps(given)} if (given := model.class_settings) else {}
    holdout = {"target": data.preparation.target, "task": data.task, "slices": slices}
    matched, trained = ({"matching": matching}, {"trained": model.trained_on}) if matching else ({}, {})
    history = {"history": data.asset("train")} if data.series else {}
    few = {"series": str(series)} if data.series and series else {}
    request = program_request(
        spec,
        "score",
        "predict",
        parts={"model": model.source, "holdout": data.id}
        | ({"slices": slices} if slices else {})
        | matched
        | few,
        assets={
            "model": Asset(kind="model", id=model.source),
            "data": data.asset("holdout"),
            "schema": model.data.asset("schema"),
            **trained,
            **history,
            **pictures_for(spec, data, model.data),
        },
        settings={"holdout": json.dumps(holdout | matched | ({} if importance else {"importance": False}))}
        | classes
        | few,
        environment=model.environment,
        variables=training.environment_variables,
        compute=training.compute,
    )
    return request.model_copy(update={"settings": request.settings | {EXACT_SETTING: "true"}})


def before_sweep(context: RunContext) -> JobRequest | None:
    """Trials run the same script, so if the gate cannot score this model, it could score none of theirs."""
    if not is_due(context, sweep.request(context)):
        return None
    training = context.training
    return scoring_request(context.spec, training.request, choose_challenger(context.data, training, None))


def accept_before_sweep(context: RunContext, work: Work) -> None:
    # Imported here because pandas is slow to load.
    from retrainer.core.gate.load_predictions import load_scoring_outputs

    model = choose_challenger(context.data, context.training, None)
    load_scoring_outputs(context.workspace.jobs, work.job.name, model)


def of_challenger(context: RunContext) -> JobRequest | None:
    if registered_as(context):
        return None
    return scoring_request(context.spec, train.request(context), challenger_of(context))


def of_rival(context: RunContext) -> JobRequest | None:
    if not context.versions or registered_as(context):
        return None
    spec, versions, data = context.spec, context.versions, context.data
    # Whether there is one does not depend on the change, which a plan may not know yet.
    if rival_for(spec, versions, data, Change()).model is None:
        return None
    return rival_request(context, rival_for(spec, versions, data, change_in(context)))


def rival_request(context: RunContext, rival: Rival) -> JobRequest:
    assert rival.model is not None
    training = train.request(context)
    return scoring_request(
        context.spec, training, rival.model, context.data, importance=False, matching=rival.matching
    )


def challenger_of(context: RunContext) -> Lineage:
    return choose_challenger(context.data, context.training, context.sweep)


def change_in(context: RunContext) -> Change:
    """What sets the challenger apart from the champion. Its request shows that before it has run."""
    spec, swept = context.spec, context.completed.get("sweep")
    trains = not spec.sweep or ("train" in context.completed and "sweep" not in context.pending)
    request = swept.request if swept else (train if trains else sweep).request(context)
    return change_since(context.versions, context.workspace.jobs, spec, context.data, request)


def registered_as(context: RunContext) -> ModelVersion | None:
    """The version that already holds the challenger, which then needs no scoring."""
    with suppress(NotYetKnownError):
        return version_judged_as(challenger_of(context).source, context.versions)
    return None
