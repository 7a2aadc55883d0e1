"""Builds a check job's request."""

import json

from retrainer.core.jobs.code_snapshot import BUNDLED_PACKAGE
from retrainer.core.jobs.requests import placement, variables_of
from retrainer.core.records import Asset, Compute, Dataset, Environment, JobRequest, Lineage
from retrainer.core.spec import Spec

# In a check job's fingerprint. Raise it with the format in `training.checks.evidence`.
CHECK_REVISION = 1
CHECK_COMMAND = f"python -m {BUNDLED_PACKAGE}.check_job --output=${{{{outputs.predictions}}}}"


def checking_request(
    spec: Spec, champion: Lineage, data: Dataset, code: str, environment: Environment, compute: Compute
) -> JobRequest:
    """Has the champion predict the rows that are new since its data, in its own environment."""
    then, rule = champion.data, champion.data.preparation.rule
    assets = {"model": Asset(kind="model", id=champion.source)}
    assets |= {"judged": Asset(kind="model", id=champion.refit_of)} if champion.refit_of else {}
    for prefix, each in (("old_", then), ("", data)):
        for part in ("train", "holdout", "schema"):
            assets[prefix + part] = Asset(kind=part, id=each.id, uri=each.uri)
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
    flags = [f"--{name.replace('_', '-')}=${{{{inputs.{name}}}}}" for name in (*assets, "roles")]
    return JobRequest(
        pipeline=spec.name,
        step="check",
        parts={"model": champion.source, "dataset": data.id, "revision": CHECK_REVISION},
        settings={"roles": json.dumps(roles)},
        code=code,
        command=" ".join([CHECK_COMMAND, *flags]),
        bundled=True,
        assets=assets,
        environment=environment,
        environment_variables=variables_of(spec),
        compute=compute,
        **placement(spec, alone=True),
    )
