"""Jobs and compute as Azure ML's YAML documents. A run submits these, and `export` writes them."""

import io
from collections.abc import Mapping
from typing import Any

from ruamel.yaml import YAML

from retrainer.backends.azure.provisioning import vm_sizes
from retrainer.backends.azure.submission.candidate_names import with_short_names
from retrainer.backends.azure.submission.command_quoting import command_for, sent_value
from retrainer.core.base.hashing import digest
from retrainer.core.jobs.attempts import keeps_checkpoints
from retrainer.core.records import Compute, JobRequest, SweepRequest
from retrainer.core.spec import Spec
from retrainer.core.spec.sections.compute import ComputeSection
from retrainer.core.spec.sections.sweep import Distribution

# For a target or a deployment with no size, where the region cannot be asked. It is part of default names.
DEFAULT_SIZE = "Standard_DS3_v2"
DEFAULT_IDLE_SECONDS = 120
DEFAULT_IDLE_MINUTES = 60
# retrainer creates these. Other targets are attached by whoever runs them.
CREATABLE = ("amlcompute", "computeinstance")

Document = dict[str, Any]


def as_yaml(document: Document) -> str:
    # The SDK reads YAML 1.1, in which an unquoted `no` is false.
    yaml, text = YAML(pure=True), io.StringIO()
    yaml.version, yaml.width = (1, 1), 100_000
    yaml.representer.ignore_aliases = lambda *_: True
    yaml.dump(document, text)
    return text.getvalue().removeprefix("%YAML 1.1\n---\n")


def intended_compute(spec: Spec) -> Compute:
    """The target as the spec describes it."""
    section = spec.compute
    size, spot = section.size, section.tier == "low_priority"
    if section.type == "serverless":
        name = "serverless"
        size = spec.train.resources.instance_type or size
        spot = spot or spec.train.queue_settings.job_tier == "spot"
    else:
        size = size or (DEFAULT_SIZE if section.type in CREATABLE else None)
        name = section.name or default_cluster_name(section, size)
    unknown_machines = size is None and section.type != "serverless"
    return Compute(
        name=name,
        type=section.type,
        size=size,
        spot=spot,
        max_jobs=section.max_instances or max(1, section.min_instances, spec.train.resources.instance_count),
        has_gpu=spec.train.device == "gpu" if unknown_machines else vm_sizes.has_gpu(size),
    )


def default_cluster_name(section: ComputeSection, size: str | None) -> str:
    return f"retrainer-c{digest([size, section.tier == 'low_priority', section.max_instances])[:8]}"


def compute_document(spec: Spec, chosen: Compute | None = None) -> Document:
    """`chosen` has the name and the size, where the workspace has decided those."""
    section, intended = spec.compute, chosen or intended_compute(spec)
    document = section.model_dump(exclude_none=True) | {
        "name": intended.name,
        "size": intended.size,
        "tags": spec.tags | section.tags,
    }
    if section.type == "amlcompute":
        document["max_instances"] = intended_compute(spec).max_jobs
        document.setdefault("tier", "dedicated")
        # The SDK drops a 0, and Azure's default would take its place.
        idle = section.idle_time_before_scale_down
        document["idle_time_before_scale_down"] = DEFAULT_IDLE_SECONDS if idle is None else max(1, idle)
    else:
        for key in ("min_instances", "max_instances", "tier"):
            document.pop(key, None)
        document.setdefault("idle_time_before_shutdown_minutes", DEFAULT_IDLE_MINUTES)
    return document


def job_document(request: JobRequest, code: str | None, sources: Mapping[str, Document]) -> Document:
    """`sources` holds the type and path of each of the request's assets, and of any table of candidates."""
    request = with_short_names(request)
    compute, fields = request.compute, request.fields
    command = command_for(request)
    resources = {"instance_count": 1} | fields.get("resources", {})
    queue = dict(fields.get("queue_settings", {}))
    if compute.type == "serverless":
        resources |= {"instance_type": compute.size} if compute.size else {}
        queue |= {"job_tier": "spot"} if compute.spot else {}
    elif compute.type in CREATABLE:
        resources.pop("instance_type", None)
    variables = {"PYTHONUNBUFFERED": "1", "MLFLOW_DISABLE_TELEMETRY": "true"}
    execution = {
        "command": command.text,
        "code": code,
        "environment": request.environment.reference,
        "environment_variables": variables | request.environment_variables | command.variables,
        "resources": resources,
        "distribution": fields.get("distribution"),
    }
    document = {
        "type": "sweep" if request.sweep else "command",
        "experiment_name": request.pipeline,
        "tags": request.tags,
        # Serverless is the absence of a target.
        "compute": None if compute.type == "serverless" else f"azureml:{compute.name}",
        "queue_settings": queue,
        "identity": fields.get("identity"),
        "inputs": {name: source | {"mode": "download"} for name, source in sources.items()} | command.inputs,
    }
    if keeps_checkpoints(request):
        # Mounted, since a node that is taken back uploads nothing.
        document["outputs"] = {"checkpoints": {"type": "uri_folder", "mode": "rw_mount"}}
    assert request.timeout is not None
    if request.sweep:
        document |= _sweep(request.sweep, request.timeout) | {
            "resources": resources,
            "trial": _given(execution),
        }
    else:
        document |= execution | {"limits": {"timeout": int(request.timeout)}}
    return _given(document)


def _sweep(sweep: SweepRequest, trial_timeout: float) -> Document:
    assert sweep.timeout is not None
    sampling: Document = {"type": sweep.sampling}
    if sweep.sampling in ("random", "sobol"):
        sampling = {"type": "random", "seed": sweep.seed, "rule": sweep.sampling}
    return {
        "sampling_algorithm": sampling,
        "early_termination": sweep.policy and sweep.policy.model_dump(exclude_none=True),
        "search_space": {name: _distribution(each) for name, each in sweep.search_space.items()},
        "objective": {"primary_metric": sweep.metric, "goal": sweep.goal},
        "limits": {
            "max_total_trials": sweep.max_total_trials,
            "max_concurrent_trials": min(sweep.max_concurrent_trials, sweep.max_total_trials),
            "timeout": int(sweep.timeout),
            "trial_timeout": int(trial_timeout),
        },
    }


def _distribution(distribution: Distribution) -> Document:
    if distribution.values:
        return {"type": "choice", "values": [sent_value(value) for value in distribution.values]}
    fields = distribution.model_dump(exclude_none=True)
    if distribution.q and distribution.q.is_integer():
        fields["q"] = int(distribution.q)
    return fields


def _given(document: Document) -> Document:
    return {key: value for key, value in document.items() if value}
