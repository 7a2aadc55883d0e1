"""The spec's compute target. What is missing is created, and what exists is never changed."""

import io
import time
from collections.abc import Iterator
from typing import Any

from azure.ai.ml import entities, load_compute

from retrainer.backends.azure.client.errors import QUOTA_REMEDY
from retrainer.backends.azure.client.session import Session, silence_sdk
from retrainer.backends.azure.documents import as_yaml
from retrainer.backends.azure.provisioning import vm_sizes
from retrainer.backends.azure.provisioning.definition import (
    CREATABLE,
    check_fit,
    compute_document,
    default_cluster_name,
    intended_compute,
)
from retrainer.backends.azure.provisioning.region import read_region, use_of, with_quota_and_price
from retrainer.backends.azure.provisioning.targets import (
    POLL_SECONDS,
    WAIT_SECONDS,
    find_target,
    no_such_target,
    state_of,
)
from retrainer.core.errors import RetrainerError, TransientError, UsageError
from retrainer.core.records import Compute
from retrainer.core.spec import Spec

_COMPARED = (
    *("type", "size", "tier", "min_instances", "max_instances", "location"),
    *("idle_time_before_scale_down", "idle_time_before_shutdown_minutes"),
)


def preview(session: Session, spec: Spec) -> Compute:
    compute, nodes = intended_compute(spec), spec.train.resources.instance_count
    found = existing_target(session, spec)
    location = str((found.location if found else spec.compute.location) or session.workspace.location)
    if found:
        _refuse_unusable(found)
        compute = _as_it_is(spec, spec.compute.name or str(found.name), found)
    elif compute.type in CREATABLE:
        session.call("accept the compute section", lambda _: _definition(spec))
        region = read_region(session, location) if spec.compute.size is None else None
        size = region.default_size(use_of(compute), nodes, spot=compute.spot) if region else None
        chosen = {"name": _names(spec)[0], "size": size.name if size else compute.size}
        compute = compute.model_copy(update={"reused": False, **chosen})
    elif compute.type != "serverless":
        raise no_such_target(session, compute.name)
    if compute.type in CREATABLE:
        most = compute.max_jobs if compute.type == "amlcompute" else 1
        if nodes > most:
            raise UsageError(
                f"train.resources.instance_count is {nodes}, but {compute.name} has at most {most}.",
                "Lower it, or use a larger cluster.",
            )
        compute = compute.model_copy(update={"max_jobs": most // nodes})
    # An instance keeps its cores while it exists.
    holds_quota = found is not None and compute.type == "computeinstance"
    compute = with_quota_and_price(session, compute, location, nodes=nodes, holds_quota=holds_quota)
    check_fit(spec, compute)
    if compute.has_gpu and (trainer := spec.train.bundled_trainer) and not spec.train.can_use_gpu:
        note = f"The {trainer.title} trainer leaves the GPU of {compute.size} idle. A CPU size costs less."
        compute = compute.model_copy(update={"notes": (*compute.notes, note)})
    return compute


def ensure(session: Session, spec: Spec) -> Compute:
    compute = preview(session, spec)
    if not compute.reused:
        wanted = _definition(spec, compute)
        session.create(
            f"create the compute {compute.name}",
            lambda client: client.compute.begin_create_or_update(wanted).result(WAIT_SECONDS),
            exists=lambda: (found := find_target(session, compute.name)) and state_of(found) != "failed",
        )
    deadline = time.monotonic() + WAIT_SECONDS
    # Another run, or one that died, may be creating it.
    while compute.type in CREATABLE and (found := find_target(session, compute.name)):
        _refuse_unusable(found)
        if state_of(found) != "creating":
            break
        if time.monotonic() > deadline:
            raise TransientError(f"Azure is still creating {compute.name}.", "Run this again later.")
        time.sleep(POLL_SECONDS)
    return compute


def existing_target(session: Session, spec: Spec) -> entities.Compute | None:
    return next(filter(None, (find_target(session, name) for name in _names(spec))), None)


def _names(spec: Spec) -> list[str]:
    """A new cluster whose size is ours to choose is named without one. One named for DEFAULT_SIZE will do."""
    section = spec.compute
    if section.type == "serverless":
        return []
    sizeless = [] if section.name or section.size else [default_cluster_name(section, None)]
    return [*sizeless, intended_compute(spec).name]


def _definition(spec: Spec, chosen: Compute | None = None) -> entities.Compute:
    with silence_sdk():
        return load_compute(io.StringIO(as_yaml(compute_document(spec, chosen))))


def _refuse_unusable(target: entities.Compute) -> None:
    if (state := state_of(target)) in ("failed", "createfailed", "canceled", "deleting", "unusable"):
        why = str(target.provisioning_errors or "")
        raise RetrainerError(
            f"The compute {target.name} cannot run jobs: its state is {state}{f' ({why})' if why else ''}.",
            "Delete it in Azure ML Studio or use another name, since retrainer never deletes a target."
            + (f" {QUOTA_REMEDY}" if "quota" in why.lower() else ""),
        )


def _as_it_is(spec: Spec, name: str, target: entities.Compute) -> Compute:
    size = getattr(target, "size", None)
    differences = "; ".join(_differences(spec, target))
    note = f"The compute {target.name} is used as it is, though it differs from the spec: {differences}."
    notes = [note] if differences else []
    if str(target.type).lower() == "computeinstance" and not (
        getattr(target, "idle_time_before_shutdown_minutes", None)
        or any("stop" in each for each in _schedules(target))
    ):
        notes.append(
            f"The compute instance {target.name} has no idle shutdown or stop schedule, so it costs money "
            "until you run `retrainer compute stop`, whatever the budget."
        )
    return Compute(
        name=name,
        type=str(target.type).lower(),
        size=size,
        spot=getattr(target, "tier", None) == "low_priority",
        max_jobs=getattr(target, "max_instances", None) or 1,
        has_gpu=vm_sizes.has_gpu(size) if size else spec.train.device == "gpu",
        notes=tuple(notes),
    )


def _differences(spec: Spec, target: entities.Compute) -> Iterator[str]:
    def plain(value: Any) -> str:
        return f"{value:g}" if isinstance(value, int | float) else str(value).lower()

    section = spec.compute
    for key in _COMPARED:
        wanted, actual = getattr(section, key), getattr(target, key, None)
        if key in section.model_fields_set and wanted != "existing" and plain(wanted) != plain(actual):
            yield f"{key} is {'not set' if actual is None else plain(actual)}, not {wanted}"
    if section.schedules and _schedules(target) != _schedules(_definition(spec)):
        yield "its schedules differ"
    if tags := [key for key, value in section.tags.items() if (target.tags or {}).get(key) != value]:
        yield f"it lacks the tags {', '.join(tags)}"


def _schedules(target: entities.Compute) -> list[str]:
    """Each schedule's action and timing. The service fills in the rest."""
    schedules = getattr(getattr(target, "schedules", None), "compute_start_stop", None) or ()
    timing = ("expression", "frequency", "interval")
    return sorted(
        str([each.action, *(getattr(each.trigger, key, None) for key in timing)]).lower()
        for each in schedules
    )
