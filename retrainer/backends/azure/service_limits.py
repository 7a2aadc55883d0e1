"""What the spec alone shows that Azure would refuse. A limit that support can raise is a note."""

from collections.abc import Iterable, Iterator

from retrainer.backends.azure.assets.environment_definitions import definition_for
from retrainer.backends.azure.provisioning import vm_sizes
from retrainer.backends.azure.provisioning.definition import check_fit, intended_compute
from retrainer.core.jobs.budget import limits_for
from retrainer.core.records import Code, Compute
from retrainer.core.spec import Spec

CONTEXT_FILES, CONTEXT_BYTES = 100, 2**20
TAG_KEY_LENGTH = 100
JOB_DAYS, SPOT_JOB_DAYS = 21, 7
MANAGED_REQUEST_MS, KUBERNETES_REQUEST_MS = 180_000, 300_000


def with_notes_on_limits(spec: Spec, compute: Compute) -> Compute:
    return compute.model_copy(update={"notes": (*compute.notes, *_beyond_limits(spec, compute))})


def _beyond_limits(spec: Spec, compute: Compute) -> Iterator[str]:
    limits, online = limits_for(spec), spec.deploy.online
    if spec.environment.build:
        yield from large_context(definition_for(spec, gpu=False).context)
    yield from long_tag_keys([*spec.tags, *spec.environment.tags])
    yield from long_timeout(max(limits.job or 0, limits.trial or 0), spot=compute.spot)
    if online and online.request_settings:
        most = KUBERNETES_REQUEST_MS if online.compute else MANAGED_REQUEST_MS
        if (online.request_settings.request_timeout_ms or 0) > most:
            yield f"Azure allows this endpoint a request_timeout_ms of at most {most:,}. Lower it."


def large_context(context: Code | None) -> Iterator[str]:
    sizes = [path.stat().st_size for path in context.files.values()] if context else []
    if len(sizes) > CONTEXT_FILES or sum(sizes) > CONTEXT_BYTES:
        yield (
            f"The Docker build context has {len(sizes):,} files of {sum(sizes) / 2**20:.1f} MB in all, and "
            f"Azure takes {CONTEXT_FILES} files and 1 MB. Leave the others out with .amlignore."
        )


def long_tag_keys(keys: Iterable[str]) -> Iterator[str]:
    for key in keys:
        if len(key) > TAG_KEY_LENGTH:
            yield f"Azure takes a tag's key of {TAG_KEY_LENGTH} characters at most. Shorten {key[:30]!r}..."


def long_timeout(seconds: float | None, *, spot: bool) -> Iterator[str]:
    days = SPOT_JOB_DAYS if spot else JOB_DAYS
    if (seconds or 0) > days * 86_400:
        yield (
            f"Azure ends a job{' on a spot node' if spot else ''} after {days} days, whatever its timeout. "
            "Lower the timeout, and keep checkpoints."
        )


def check_offline(spec: Spec) -> None:
    compute = intended_compute(spec)
    named = spec.environment.reference
    cuda = [named] if named else definition_for(spec, gpu=False).cuda_sources
    # With no size in the spec, the target that exists decides.
    if spec.compute.size or compute.type == "serverless":
        check_fit(spec, compute)
        if spec.train.device != "cpu":
            vm_sizes.check_cuda(compute.size, cuda)
