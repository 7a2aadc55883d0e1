"""An environment's definition in Azure ML's fields, from the spec alone."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement

from retrainer.backends.azure.assets.mlflow_versions import NEWEST_MLFLOW, SCRIPT_MLFLOW, cap_for, logs_models
from retrainer.core.base.hashing import digest
from retrainer.core.code.dependencies import conda_parts, packages_for, pip_name, with_catboost, with_pillow
from retrainer.core.code.snapshot import folder_code, hash_code
from retrainer.core.errors import UsageError
from retrainer.core.records import Code, Packages
from retrainer.core.spec import Spec
from retrainer.programs.training.catalog.trainers import IMAGE_PINS

CPU_IMAGE = "mcr.microsoft.com/azureml/openmpi5.0-ubuntu24.04:20260901.v1"
GPU_IMAGE = "mcr.microsoft.com/azureml/openmpi5.0-cuda12.8-ubuntu24.04:20261018.v1"
EARLIER_GPU_IMAGES = ("mcr.microsoft.com/azureml/openmpi5.0-cuda12.4-ubuntu22.04:20260901.v1",)
PYTHON = "3.11"
# Fixed, not read from this interpreter: workers with different packages must agree on a job's name.
TRAINER_PINS = ("cloudpickle==3.1.3", "numpy==2.4.6", "pandas==2.3.3", "scikit-learn==1.9.1", "scipy==1.17.1")
# For reading a table. These are in the trainer's environment, and so in every training job's fingerprint.
READER_PINS = ("defusedxml==0.7.1", "openpyxl==3.1.5", "pyarrow==25.0.1")
# Only the jobs that read raw files get these, so that they change no such fingerprint.
DECODER_PINS = ("chardet==7.8.0", "deltalake==1.7.0", *IMAGE_PINS)
CATBOOST = "catboost==1.2.10"
PLUGIN = "azureml-mlflow==1.62.0.post6"
INFERENCE_SERVER = "azureml-inference-server-http<2"
DATA_COLLECTOR = "azureml-ai-monitoring>=1,<2"


@dataclass(frozen=True)
class EnvironmentDefinition:
    """An image with or without a conda file, or a Docker build context."""

    packages: Packages
    image: str | None = None
    context: Code | None = None
    dockerfile: str = ""

    @property
    def conda_file(self) -> dict[str, Any] | None:
        packages = self.packages
        if packages == Packages():
            return None
        pip = [*packages.pip, *packages.support]
        return {
            "name": "retrainer",
            "channels": list(packages.channels or ["conda-forge"]),
            "dependencies": [
                f"python{packages.python}",
                "pip",
                *packages.conda,
                *([{"pip": pip}] if pip else []),
            ],
        }

    @property
    def version(self) -> str:
        return digest([self.image, self.conda_file, self.context and self.context.version, self.dockerfile])

    @property
    def python(self) -> str:
        asked = re.match(r"=*(\d+\.\d+)", self.packages.python)
        return asked[1] if asked else ""

    @property
    def pins(self) -> dict[str, str]:
        exact = (
            re.fullmatch(r"([\w.-]+)==?([\w.+]+)", line)
            for line in (*self.packages.conda, *self.packages.pip)
        )
        return {match[1]: match[2] for match in exact if match}

    @property
    def cuda_sources(self) -> list[str]:
        """Lines that may name the CUDA that the job will use."""
        if self.context:
            lines = self.context.files[self.dockerfile].read_text(errors="replace").splitlines()
            return [line for line in lines if not line.lstrip().startswith("#")]
        own_image = [self.image] if self.image and self.image != GPU_IMAGE else []
        return [*own_image, *self.packages.conda, *self.packages.pip]


def trainer_definition(
    *, gpu: bool = False, mlflow: str = NEWEST_MLFLOW, framework: Sequence[str] = ()
) -> EnvironmentDefinition:
    # MLflow 2 is for scripts, which read plain CSV.
    support = (f"mlflow-skinny=={mlflow}", PLUGIN, *(READER_PINS if mlflow == NEWEST_MLFLOW else ()))
    packages = Packages(python=f"={PYTHON}", pip=(*TRAINER_PINS, *framework), support=support)
    return EnvironmentDefinition(packages, GPU_IMAGE if gpu else CPU_IMAGE)


def with_decoder(definition: EnvironmentDefinition) -> EnvironmentDefinition:
    """The same environment for a job that reads files as people saved them, not prepared parts."""
    support = (*definition.packages.support, *DECODER_PINS)
    return replace(definition, packages=definition.packages.model_copy(update={"support": support}))


def serving_definition(needed: Packages, *, collects: bool = False) -> EnvironmentDefinition:
    """For an online deployment of a model that has these needs."""
    return _with_support(needed, INFERENCE_SERVER, *([DATA_COLLECTOR] if collects else []))


def scoring_definition(needed: Packages) -> EnvironmentDefinition:
    """For the jobs of a model that has these needs, and was trained elsewhere."""
    return _with_support(needed, PLUGIN.replace("==", ">="))


def _with_support(needed: Packages, *support: str) -> EnvironmentDefinition:
    update = {"python": needed.python or f"={PYTHON}", "support": (*needed.support, *support)}
    _check_installable(needed)
    return EnvironmentDefinition(needed.model_copy(update=update), CPU_IMAGE)


def definition_for(spec: Spec, *, gpu: bool) -> EnvironmentDefinition:
    """For a spec that names no existing environment."""
    section = spec.environment
    mlflow = NEWEST_MLFLOW if spec.train.bundled else SCRIPT_MLFLOW
    framework = trainer.azure_pins[gpu] if (trainer := spec.train.bundled_trainer) else ()
    if section.build:
        return _built(spec, section.build.path, section.build.dockerfile_path)
    if section.is_default:
        usual = trainer_definition(gpu=gpu, mlflow=mlflow, framework=framework)
        return replace(usual, packages=with_pillow(with_catboost(usual.packages, spec, CATBOOST), spec))
    if not section.declares_packages:
        return EnvironmentDefinition(Packages(), section.image)
    declared = packages_for(spec, framework)
    named = {conda_parts(line)[0] for line in declared.conda} | set(map(pip_name, declared.pip))
    _check_installable(declared)
    support = [] if "pandas" in named else ["pandas"]
    support += [] if named & {"mlflow", "mlflow-skinny"} else [f"mlflow-skinny<={mlflow}"]
    support += cap_for(declared) if logs_models(spec.train.code) else []
    # Without its lower bound, pip picks an old plugin that fails on every upload.
    support += [] if "azureml-mlflow" in named else [PLUGIN.replace("==", ">=")]
    packages = declared.model_copy(
        update={"python": declared.python or f"={PYTHON}", "support": tuple(support)}
    )
    return EnvironmentDefinition(
        with_pillow(packages, spec), section.image or (GPU_IMAGE if gpu else CPU_IMAGE)
    )


def _built(spec: Spec, folder: Path, dockerfile: str) -> EnvironmentDefinition:
    name = Path(dockerfile).as_posix()
    if not (folder / name).is_file() or ".." in name.split("/") or Path(name).is_absolute():
        raise UsageError(f"There is no {name} in {folder}.", "Check environment.build.")
    files = folder_code(folder, leave_out=spec.not_code).files
    return EnvironmentDefinition(
        Packages(), context=hash_code(files | {name: folder / name}), dockerfile=name
    )


def _check_installable(packages: Packages) -> None:
    if any("${" in line for line in (*packages.channels, *packages.conda, *packages.pip)):
        raise UsageError(
            "A package URL holds a ${VARIABLE}, but Azure builds the image without your variables.",
            "Write the URL without a login, and give the workspace a connection to that feed.",
        )
    for line in packages.pip:
        if (
            line in packages.local
            or (line.startswith("--find-links") and "://" not in line)
            or "file://" in line
        ):
            raise UsageError(
                f"Azure cannot install from a path on this machine: {line}",
                "Put it in a Docker build context and use environment.build, or publish it to an index.",
            )
        try:
            wanted = Requirement(line)
        except InvalidRequirement:
            continue
        too_new = any(
            each.operator in ("==", ">=", "~=", ">") and _release(each.version) > _release(NEWEST_MLFLOW)
            for each in wanted.specifier
        )
        if wanted.name in ("mlflow", "mlflow-skinny") and too_new:
            raise UsageError(
                f"Azure's MLflow plugin cannot be installed beside {line}.",
                f"Allow MLflow {NEWEST_MLFLOW} or older.",
            )


def _release(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:3]]
