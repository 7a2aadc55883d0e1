"""What the requests of all kinds of job share. Limits are added when one is run."""

import re
from collections.abc import Mapping
from typing import Any

from retrainer.core.code.snapshot import BUNDLED_PACKAGE, bundled_code
from retrainer.core.jobs.context import RunContext
from retrainer.core.jobs.fingerprint import job_name
from retrainer.core.records import Asset, Compute, Dataset, Environment, JobRequest
from retrainer.core.spec import Spec


def program_request(
    spec: Spec,
    kind: str,
    program: str,
    *,
    parts: dict[str, Any],
    assets: dict[str, Asset],
    environment: Environment,
    compute: Compute,
    settings: Mapping[str, str] | None = None,
    variables: Mapping[str, str] | None = None,
    code: str | None = None,
    output: str = "predictions",
) -> JobRequest:
    """For one of `retrainer/programs/`, which gets a flag for each asset and each setting.

    Assets that are numbered, as in `trained_3`, repeat one flag. `code` is for more than the bundled code.
    """
    words = [f"python -m {BUNDLED_PACKAGE}.{program}", f"--output=${{{{outputs.{output}}}}}"]
    words += [flag(name, re.sub(r"_\d+$", "", name), quoted=True) for name in assets]
    return JobRequest(
        pipeline=spec.name,
        step=kind,
        parts=parts,
        code=code or bundled_code().version,
        command=" ".join([*words, *map(flag, settings or ())]),
        bundled=True,
        settings=dict(settings or {}),
        assets=assets,
        environment=environment,
        environment_variables=dict(variables or {}),
        compute=compute,
        **placement(spec),
    )


def pictures_for(spec: Spec, *datasets: Dataset) -> dict[str, Asset]:
    """The asset that a job on these needs beside their parts."""
    return {"images": Asset(kind="images", id=spec.name)} if any(each.images for each in datasets) else {}


def flag(name: str, option: str = "", *, quoted: bool = False) -> str:
    """Passes the input `name`, as the option of the same name unless another is given."""
    value = f"${{{{inputs.{name}}}}}"
    return f"--{(option or name).replace('_', '-')}=" + (f'"{value}"' if quoted else value)


def variables_of(spec: Spec) -> dict[str, str]:
    return spec.train.environment_variables | (
        {"CUDA_VISIBLE_DEVICES": ""} if spec.train.device == "cpu" else {}
    )


def placement(spec: Spec, *, every_node: bool = False) -> dict[str, Any]:
    """How a job is queued and labelled. Unless it takes `every_node`, it is one process on one."""
    fields = spec.train.model_dump(include={"resources", "queue_settings", "identity"}, exclude_defaults=True)
    if not every_node:
        fields.get("resources", {}).pop("instance_count", None)
    elif spec.train.launch is not None:
        fields["distribution"] = spec.train.launch
    return {"fields": fields, "tags": spec.tags}


def is_due(context: RunContext, request: JobRequest) -> bool:
    """Whether the run is forced, or the work has never had a job."""
    return context.run.force or context.workspace.jobs.get(job_name(request, 1)) is None
