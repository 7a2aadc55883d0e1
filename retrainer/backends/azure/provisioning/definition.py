"""A compute target and its fallback as the spec describes them. Nothing here needs a login."""

from collections.abc import Callable

from retrainer.backends.azure.documents import Document
from retrainer.backends.azure.provisioning import vm_sizes
from retrainer.core.base.hashing import digest
from retrainer.core.errors import UsageError
from retrainer.core.jobs.kinds.train import uses_gpu
from retrainer.core.records import Compute
from retrainer.core.spec import Spec
from retrainer.core.spec.sections.compute import ComputeSection

# For a target or a deployment with no size, where the region cannot be asked. It is part of default names.
DEFAULT_SIZE = "Standard_DS3_v2"
DEFAULT_IDLE_SECONDS = 120
DEFAULT_IDLE_MINUTES = 60
# retrainer creates these. Other targets are attached by whoever runs them.
CREATABLE = ("amlcompute", "computeinstance")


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


def check_fit(spec: Spec, compute: Compute) -> None:
    vm_sizes.check_size(compute.size)
    if spec.train.device == "gpu" and not compute.has_gpu:
        key = "train.resources.instance_type" if compute.type == "serverless" else "compute.size"
        raise UsageError(
            f"train.device is gpu, but {compute.size or compute.name} has no GPU that runs CUDA.",
            f"Set {key} to a GPU size, such as Standard_NC4as_T4_v3, or train.device to auto.",
        )


def with_fallback(spec: Spec, find: Callable[[Spec], Compute]) -> Compute:
    """Checked before the first job, so that a mistake does not wait for a preemption to show."""
    target, wanted = find(spec), spec.train.fallback
    if wanted is None or not (target.spot or wanted.compute):
        return target
    fallback = find(_moved(spec, wanted.compute or ComputeSection(type="serverless"), target.size))
    if fallback.spot:
        raise UsageError(
            f"train.fallback.compute is {fallback.name}, which is spot too.", "Name a dedicated target."
        )
    # Both run one piece of work, in one environment.
    if uses_gpu(spec, fallback) != uses_gpu(spec, target):
        raise UsageError(
            f"Of {target.name} and its fallback, {fallback.name}, only one has a GPU.",
            "Give train.fallback.compute a size of the same kind.",
        )
    notes = tuple(dict.fromkeys([*target.notes, *fallback.notes]))
    after = wanted.after_preemptions
    return target.model_copy(update={"fallback": fallback, "fallback_after": after, "notes": notes})


def _moved(spec: Spec, compute: ComputeSection, size: str | None) -> Spec:
    """The spec as it would be with this compute. Serverless has `size` unless it names its own."""
    train = spec.train
    changes: dict[str, object] = {
        "queue_settings": train.queue_settings.model_copy(update={"job_tier": None}),
        "fallback": None,
    }
    if compute.type == "serverless":
        changes["resources"] = train.resources.model_copy(update={"instance_type": compute.size or size})
    return spec.model_copy(update={"compute": compute, "train": train.model_copy(update=changes)})
