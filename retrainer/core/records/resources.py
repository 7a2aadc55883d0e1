"""What a job needs: code, an environment, compute and assets."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from retrainer.core.records.base import Record


class Code(Record):
    """Files by their path in the job's folder, and the hash of those paths and their contents."""

    version: str
    files: dict[str, Path]
    digests: dict[str, str]


class Packages(Record):
    """What an environment must hold."""

    python: str = ""
    conda: tuple[str, ...] = ()
    channels: tuple[str, ...] = ()
    pip: tuple[str, ...] = ()
    # What retrainer adds, chiefly to log and to score. They are no part of a fingerprint or a recipe.
    support: tuple[str, ...] = ()
    # A hash of each requirement that is a path on this machine.
    local: dict[str, str] = Field(default_factory=dict)


class Environment(Record):
    """The packages that a job runs with. It is the result of `build_environment`.

    Attributes:
        version: Names the environment by its content.
        built: False if a job runs in the interpreter that runs the flow.
        packages: What it must hold.
        python: Its version of Python, where that is known.
        resolved: The version of each declared package.
        resolved_support: The version of each package that was added for logging and scoring.
        reused: It existed before this run.
        reference: On Azure, the exact version that jobs name.
    """

    version: str
    built: bool
    packages: Packages
    python: str
    resolved: dict[str, str]
    resolved_support: dict[str, str] = Field(default_factory=dict)
    reused: bool = True
    reference: str = ""


class Compute(Record):
    """Where jobs run. It is the result of `ensure_compute`.

    Attributes:
        name: The target's name.
        max_jobs: How many jobs or trials it runs at once.
        has_gpu: Its machines have a GPU.
        type: `local`, or one of Azure ML's types of compute.
        size: On Azure, the size of its machines.
        spot: Its machines can be taken back.
        price: Of one node-hour, where the workspace says.
        currency: Of that price.
        reused: It existed before this run.
        notes: Where it differs from the spec.
        fallback: Where a job goes once it has been preempted too often.
        fallback_after: How many preemptions that takes.
    """

    name: str
    max_jobs: int
    has_gpu: bool
    type: str = "local"
    size: str | None = None
    spot: bool = False
    price: float | None = None
    currency: str | None = None
    reused: bool = True
    notes: tuple[str, ...] = ()
    fallback: "Compute | None" = None
    fallback_after: int = 0


class Target(Record):
    """A compute target's use at this moment. None is unknown, or does not apply."""

    name: str
    type: str
    state: str
    size: str | None = None
    nodes: int | None = None
    max_nodes: int | None = None
    running_jobs: int = 0
    queued_jobs: int = 0


class Asset(Record):
    """Something in the workspace that a job reads: a part of a dataset, a job's output, or data as it is."""

    kind: Literal[
        "train",
        "holdout",
        "refit",
        "schema",
        "model",
        "file",
        "folder",
        "answers",
        "output",
        "artifacts",
        "images",
    ]
    id: str
    # On Azure, the dataset's folder.
    uri: str = ""
    # The name that the command sees it under, if that matters.
    called: str = ""
    # The command gets a folder that holds only this file.
    in_folder: bool = False
