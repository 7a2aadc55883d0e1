"""The check job: the champion predicts the rows that are new since its data."""

import json

from retrainer.core.data.checks import leaks_left_behind
from retrainer.core.data.comparability import is_another_forecast, is_overtaken, why_another_target
from retrainer.core.gate.rivals import reference_of
from retrainer.core.jobs.context import RunContext
from retrainer.core.jobs.requests import pictures_for, program_request, variables_of
from retrainer.core.records import Asset, Compute, Dataset, JobRequest, Lineage
from retrainer.core.spec import Spec

# In a check job's fingerprint. Raise it with the format in `programs.checks.evidence`.
CHECK_REVISION = 1


def checking_request(spec: Spec, champion: Lineage, data: Dataset, compute: Compute) -> JobRequest:

    then, rule = champion.data, champion.data.preparation.rule
    assets = {"model": Asset(kind="model", id=champion.source)}
    assets |= {"judged": Asset(kind="model", id=champion.refit_of)} if champion.refit_of else {}
    for prefix, each in (("old_", then), ("", data)):
        for part in ("train", "holdout", "schema"):
            assets[prefix + part] = each.asset(part)
    roles = {
        "target": then.preparation.target,
        "task": then.task,
        "key": rule.columns[0] if rule.by_key else None,
        # Only where both datasets have read it in the same way.
        "time": rule.time if data.preparation.rule.time and data.time_is_date == then.time_is_date else None,
        "dated": then.time_is_date,
        "since": then.kept_since,
        **champion.class_settings,
    }
    return program_request(
        spec,
        "check",
        "check_job",
        parts={"model": champion.source, "dataset": data.id, "revision": CHECK_REVISION},
        assets=assets | pictures_for(spec, then, data),
        settings={"roles": json.dumps(roles)},
        environment=champion.environment,
        variables=variables_of(spec),
        compute=compute,
    )


def series_request(context: RunContext, champion: Lineage) -> JobRequest:
    """It needs no model, since a series shows a fault by itself."""
    spec, data = context.spec, context.data
    both = (("old_", champion.data), ("", data))
    return program_request(
        spec,
        "check",
        "series_check_job",
        parts={"model": champion.source, "dataset": data.id, "revision": CHECK_REVISION},
        assets={
            prefix + asset.kind: asset
            for prefix, each in both
            for asset in (each.asset("refit"), each.asset("schema"))
        },
        environment=champion.environment,
        compute=context.compute,
    )


def request(context: RunContext) -> JobRequest | None:
    """None if there is nothing to check, or no champion that could say anything about these rows."""
    versions = context.versions
    if not versions or (champion := versions[-1].lineage) is None or champion.release:
        return None
    then, data = champion.data, context.data
    unfit = then.version == data.version or why_another_target(then, data) or leaks_left_behind(then, data)
    if unfit or is_overtaken(data, versions) or (reference := reference_of(versions).lineage) is None:
        return None
    if is_another_forecast(then, data):
        return None
    if data.series:
        return series_request(context, reference)
    return checking_request(context.spec, reference, data, context.compute)
