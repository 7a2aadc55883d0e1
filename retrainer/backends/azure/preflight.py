"""What can be refused from the spec alone, with no login."""

from retrainer.backends.azure.assets.environment_definitions import definition_for
from retrainer.backends.azure.provisioning import vm_sizes
from retrainer.backends.azure.submission.job_yaml import intended_compute
from retrainer.core.errors import UsageError
from retrainer.core.records import Compute
from retrainer.core.spec import Spec


def check_offline(spec: Spec) -> None:
    compute = intended_compute(spec)
    named = spec.environment.reference
    cuda = [named] if named else definition_for(spec, gpu=False).cuda_sources
    # With no size in the spec, the target that exists decides.
    if spec.compute.size or compute.type == "serverless":
        check_fit(spec, compute)
        if spec.train.device != "cpu":
            vm_sizes.check_cuda(compute.size, cuda)


def check_fit(spec: Spec, compute: Compute) -> None:
    vm_sizes.check_size(compute.size)
    if spec.train.device == "gpu" and not compute.has_gpu:
        key = "train.resources.instance_type" if compute.type == "serverless" else "compute.size"
        raise UsageError(
            f"train.device is gpu, but {compute.size or compute.name} has no GPU that runs CUDA.",
            f"Set {key} to a GPU size, such as Standard_NC4as_T4_v3, or train.device to auto.",
        )
