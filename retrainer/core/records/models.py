"""Registered models, and where each came from."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from pathlib import Path

from pydantic import Field

from retrainer.core.records.base import Record
from retrainer.core.records.data import (
    Dataset,
)
from retrainer.core.records.resources import Environment
from retrainer.core.spec.sections.base import Scalar


class Lineage(Record):
    """Where a model came from. `source` is the job or trial that saved it."""

    source: str
    run_id: str | None
    jobs: tuple[str, ...]
    data: Dataset
    code: str
    # The bundled trainer's name, or empty for a script. None if the version was stored without it.
    trainer: str | None = None
    environment: Environment
    inputs: dict[str, Scalar]
    metric: str
    validation: dict[str, float] = Field(default_factory=dict)
    holdout: dict[str, float] = Field(default_factory=dict)
    flow_run: str = ""
    tags: dict[str, str] = Field(default_factory=dict)
    by_hand: bool = False
    # For an outdone trial: the job that fitted its model when it was promoted by hand.
    refitted_by: str | None = None
    # Where it, or a champion before it, won on new rows alone: the data that those rows were new to.
    drifted_from: Dataset | None = None
    # For a model that is registered again: the version that first held it, and the one that it replaces.
    restores: int | None = None
    replaces: int | None = None

    @property
    def score(self) -> float | None:
        """On the holdout, or for opaque data as the job logged it."""
        return (self.holdout if self.data.task else self.validation).get(self.metric)

    @property
    def entry(self) -> str:
        """Names one registration, so that repeating it adds no version."""
        return f"{self.source}.after-{self.replaces}" if self.restores else self.source


class ModelVersion(Record):
    name: str
    version: int
    # Its files on this machine. None for a version in Azure that has not been downloaded.
    path: Path | None
    created: datetime
    # None for a version that something else registered.
    lineage: Lineage | None
    # The name that the workspace knows it by.
    uri: str = ""


def version_from(entry: str, versions: Iterable[ModelVersion]) -> ModelVersion | None:
    """The version that holds this job's or trial's model, if it was ever registered."""
    return next((v for v in versions if v.lineage and v.lineage.entry == entry), None)


def original(version: ModelVersion, versions: Sequence[ModelVersion]) -> ModelVersion:
    """The version that first held this one's model."""
    restores = version.lineage.restores if version.lineage else None
    return next((each for each in versions if each.version == restores), version)
