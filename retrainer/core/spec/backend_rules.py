"""What only one workspace can do. Each refusal is a message, then the keys that lead to it."""

import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from retrainer.core.spec.schema import Spec
    from retrainer.core.spec.sections.compute import ComputeSection

# Azure keeps 50 tags on a run, its own and ours among them, and 200 parameters.
MAX_AZURE_TAGS = 30
MAX_AZURE_TAG_LENGTH = 250
MAX_AZURE_INPUTS = 190

_COMPUTE_NAME = re.compile(r"(?!.*-[0-9]*$)[A-Za-z][A-Za-z0-9-]{2,23}")
_ONLY_FOR = {
    "amlcompute": ("min_instances", "idle_time_before_scale_down"),
    "computeinstance": ("idle_time_before_shutdown_minutes", "schedules", "create_on_behalf_of"),
}

Refusals = Iterator[tuple[str, ...]]


def unsupported_on_azure(spec: "Spec") -> Refusals:
    yield from _azure_compute(spec)
    yield from _azure_limits(spec)


def unsupported_locally(spec: "Spec") -> Refusals:
    train = spec.train
    if not spec.data.is_local:
        yield "this data is in Azure. Set workspace to azure, or download it.", "data", "path"
    if spec.deploy.batch and isinstance(spec.deploy.batch.input, str):
        yield "this data is in Azure. Set workspace to azure, or download it.", "deploy", "batch", "input"
    if spec.monitor and isinstance(spec.monitor.labels, str):
        yield "this data is in Azure. Set workspace to azure, or download it.", "monitor", "labels"
    if train.launches_pytorch:
        if mistake := train.distribution_mistake():
            yield mistake[0], "train", *mistake[1:]
    elif train.distribution:
        yield "the local workspace runs only type: pytorch.", "train", "distribution"
    elif train.resources.instance_count > 1 and not train.bundled:
        message = "the local workspace runs a job as one process, unless its distribution is pytorch."
        yield message, "train", "resources", "instance_count"


def _target(compute: "ComputeSection", *keys: str) -> Refusals:
    if compute.name is None and compute.type not in ("serverless", "amlcompute"):
        yield "give the target's name.", *keys, "name"
    if compute.name and compute.type in _ONLY_FOR and not _COMPUTE_NAME.fullmatch(compute.name):
        rule = "use 3 to 24 letters, digits and hyphens. Start with a letter; do not end in - or -<digits>."
        yield rule, *keys, "name"
    for kind, own in _ONLY_FOR.items():
        for key in own:
            if compute.type != kind and getattr(compute, key):
                yield f"this needs type: {kind}.", *keys, key
    if compute.type == "computeinstance" and compute.tier == "low_priority":
        yield "a compute instance is always dedicated.", *keys, "tier"


def _azure_compute(spec: "Spec") -> Refusals:
    compute, fallback = spec.compute, spec.train.fallback
    yield from _target(compute, "compute")
    if fallback and fallback.compute:
        yield from _target(fallback.compute, "train", "fallback", "compute")
    if spec.deploy.batch and spec.deploy.batch.compute:
        yield from _target(spec.deploy.batch.compute, "deploy", "batch", "compute")
    if spec.train.queue_settings.job_tier == "spot" and compute.type != "serverless":
        yield (
            "this is for serverless. A cluster takes tier: low_priority.",
            "train",
            "queue_settings",
            "job_tier",
        )
    if spec.environment.name and not re.fullmatch(
        r"(?!AzureML)[A-Za-z0-9][A-Za-z0-9_-]{0,254}", spec.environment.name
    ):
        yield "use letters, digits, - and _, without Azure's own prefix AzureML.", "environment", "name"


def _azure_limits(spec: "Spec") -> Refusals:
    train = spec.train
    if len(spec.tags) > MAX_AZURE_TAGS:
        yield f"Azure leaves room for {MAX_AZURE_TAGS} tags.", "tags"
    for key, value in spec.tags.items():
        if len(value) > MAX_AZURE_TAG_LENGTH:
            yield f"on Azure a tag holds at most {MAX_AZURE_TAG_LENGTH} characters.", "tags", key
    space = spec.sweep.search_space if spec.sweep else {}
    if len({*train.inputs, *space}) > MAX_AZURE_INPUTS:
        yield f"Azure leaves room for {MAX_AZURE_INPUTS} inputs.", "train", "inputs"
    texts: dict[tuple[str, str], Mapping[str, object]] = {
        ("train", "inputs"): train.inputs,
        ("train", "environment_variables"): train.environment_variables,
        ("sweep", "search_space"): {name: each.values for name, each in space.items()},
    }
    for keys, values in texts.items():
        for name, given in values.items():
            if "${{" in str(given):
                yield "Azure would read the ${{ in this value as a placeholder.", *keys, name
