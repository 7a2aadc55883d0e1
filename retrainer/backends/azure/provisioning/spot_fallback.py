"""The dedicated compute that a job moves to when it keeps losing its spot node."""

from collections.abc import Callable

from retrainer.core.base.errors import UsageError
from retrainer.core.jobs.kinds.train import uses_gpu
from retrainer.core.records import Compute
from retrainer.core.spec import Spec
from retrainer.core.spec.sections.compute import ComputeSection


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
