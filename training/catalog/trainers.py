"""The table of bundled trainers. Importing this loads no framework."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal

from .hyperparameters import ALSO_SKLEARN, CHRONOS, FINE_TUNING, FORECAST, NETWORK, PYTORCH, XGBOOST, Input
from .search_spaces import Search, network_search, pretrained_search, sklearn_search, xgboost_search

# Raise it when every trainer's stored models must be trained again.
SHARED_REVISION = 0


@dataclass(frozen=True)
class Trainer:
    """One bundled trainer. Its code is `train_<name>.py` and `frameworks/<name>.py`.

    Attributes:
        name: The value of the spec's `train.trainer`.
        title: What messages call it.
        search: Given the numbers of rows and classes (0 for regression), what `sweep: auto` tries.
        inputs: What it takes, with defaults. Empty for scikit-learn, whose models say what they take.
        packages: The names of its framework on PyPI: the usual build, then any that is only for CPUs.
            A trainer without one cannot use a GPU.
        gpu_package: The requirement on a GPU, if that is not the usual build.
        cuda12_package: The requirement for a driver before CUDA 13, if the usual build needs that.
        companions: The other packages that it needs.
        libraries: Those that it needs even beside a build of the framework that the spec names.
        conda_packages: The other names of its framework on conda channels.
        azure_pins: Its exact requirements on Azure, for a CPU and then for a GPU.
        image_pattern: Matches the name of an Azure image or environment that holds its framework.
        distributed: It can train in several processes, under a distribution of type pytorch.
        revision: Raise it when this trainer's stored models must be trained again.
        named_revision: Takes its place for a spec that names one of scikit-learn's models.
    """

    name: str
    title: str
    search: Callable[[int, int], Search]
    inputs: Mapping[str, Input] = field(default_factory=dict)
    packages: tuple[str, ...] = ()
    gpu_package: str | None = None
    cuda12_package: str | None = None
    companions: tuple[str, ...] = ()
    libraries: tuple[str, ...] = ()
    conda_packages: tuple[str, ...] = ()
    azure_pins: tuple[tuple[str, ...], tuple[str, ...]] = ((), ())
    image_pattern: str | None = None
    distributed: bool = False
    revision: int = 0
    named_revision: int = 0

    @property
    def iterative(self) -> bool:
        """Such a trainer has inputs of its own, and is given a device and a folder for checkpoints."""
        return bool(self.inputs)

    @property
    def extra(self) -> str:
        """The extra of this package that installs what it needs."""
        return "pytorch" if "torch" in self.packages else self.name

    def identity(self, *, default_model: bool) -> str:
        """Stands for its code in a fingerprint, so that an upgrade alone retrains nothing."""
        # Stored fingerprints have these numbers, which only tell scikit-learn's default model from the rest.
        name = f"{self.name}/{3 if default_model else 2}"
        own = self.revision if default_model or self.iterative else self.named_revision
        return f"{name}.{SHARED_REVISION}.{own}" if SHARED_REVISION or own else name


# The pins for a GPU bring CUDA 12. A newer torch brings 13, whose driver a node may lack.
TRAINERS = {
    each.name: each
    for each in (
        Trainer("sklearn", "scikit-learn", sklearn_search),
        Trainer(
            "pytorch",
            "PyTorch",
            network_search,
            PYTORCH,
            packages=("torch",),
            cuda12_package="torch<2.11",
            conda_packages=("pytorch", "pytorch-cpu", "pytorch-gpu"),
            azure_pins=(("torch==2.10.0",), ("torch==2.10.0",)),
            image_pattern="torch|acpt",
            distributed=True,
        ),
        Trainer(
            "xgboost",
            "XGBoost",
            xgboost_search,
            XGBOOST,
            packages=("xgboost", "xgboost-cpu"),
            conda_packages=("py-xgboost", "py-xgboost-cpu", "py-xgboost-gpu"),
            azure_pins=(("xgboost-cpu==3.2.0",), ("xgboost==3.2.0",)),
            image_pattern="xgboost",
        ),
        Trainer(
            "tensorflow",
            "TensorFlow",
            network_search,
            NETWORK,
            packages=("tensorflow", "tensorflow-cpu"),
            gpu_package="tensorflow[and-cuda]",
            companions=("keras",),
            conda_packages=("tensorflow-gpu",),
            azure_pins=(
                ("keras==3.16.0", "tensorflow-cpu==2.22.0"),
                ("keras==3.16.0", "tensorflow[and-cuda]==2.22.0"),
            ),
            image_pattern="tensorflow",
        ),
    )
}
DEFAULT_TRAINER = "sklearn"
# What the PyTorch trainer is when it has a `model_name`. No spec names it.
PRETRAINED = "pretrained"
IMAGE_PINS = ("pi-heif==1.4.0", "pillow==13.0.0")
_PINS = (*TRAINERS["pytorch"].azure_pins[0], *IMAGE_PINS, "transformers==5.27.1")
TRAINERS[PRETRAINED] = replace(
    TRAINERS["pytorch"],
    name=PRETRAINED,
    search=pretrained_search,
    inputs=FINE_TUNING,
    libraries=("pi-heif", "pillow", "transformers>=5"),
    azure_pins=(_PINS, _PINS),
    image_pattern=None,
)
# What each trainer is in a spec with `forecasting`. No spec names these either.
FORECASTERS = {DEFAULT_TRAINER: "forecast", "pytorch": "chronos"}
ITERATIVE_INPUTS = {name for each in TRAINERS.values() for name in each.inputs}
_FORECAST_PINS = ("statsforecast==2.1.1",)
_CHRONOS_PINS = (*_FORECAST_PINS, *TRAINERS["pytorch"].azure_pins[0], "chronos-forecasting==3.0.0", _PINS[-1])
TRAINERS["forecast"] = replace(
    TRAINERS[DEFAULT_TRAINER],
    name="forecast",
    title="forecasting",
    inputs=FORECAST,
    libraries=("statsforecast>=2.1",),
    azure_pins=(_FORECAST_PINS, _FORECAST_PINS),
)
TRAINERS["chronos"] = replace(
    TRAINERS["pytorch"],
    name="chronos",
    inputs=CHRONOS,
    libraries=("chronos-forecasting>=3", "statsforecast>=2.1", "transformers>=5"),
    azure_pins=(_CHRONOS_PINS, _CHRONOS_PINS),
    image_pattern=None,
    distributed=False,
)

if TYPE_CHECKING:
    TrainerName = str
else:
    # So that pydantic refuses a name that has no row.
    TrainerName = Literal[tuple(each for each in TRAINERS if each not in (PRETRAINED, *FORECASTERS.values()))]


def not_taken(trainer: Trainer, names: Collection[str]) -> list[str]:
    """The names that can only be meant for another trainer, or be mistakes."""
    if trainer.iterative:
        return [name for name in names if name not in trainer.inputs]
    return [name for name in names if name in ITERATIVE_INPUTS - ALSO_SKLEARN]
