"""Registered models, and where each came from."""

import json
from collections.abc import Iterable, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, Self

from pydantic import Field

from retrainer.core.records.base import Record, VersionedRecord
from retrainer.core.records.data import ColumnProfile, Dataset
from retrainer.core.records.jobs import Job
from retrainer.core.records.resources import Asset, Environment
from retrainer.core.spec.sections.base import Scalar
from retrainer.programs.metrics.objective import OwnMetric
from retrainer.programs.metrics.table import GOALS, Goal
from retrainer.programs.portable.cells.canonical import is_boolean, is_number, sorted_classes


class Approval(VersionedRecord):
    """A person's decision on a challenger that passed the gate.

    Attributes:
        approved: False if they rejected it.
        by: Who, as they or their login gave it.
        at: When.
        reason: Why, if they said.
        format: The version of this record.
    """

    approved: bool
    by: str
    at: datetime
    reason: str = ""


class Release(VersionedRecord):
    """Where a released model came from, with what monitoring would otherwise read from its jobs.

    Attributes:
        name: The model's name there.
        version: Its version there.
        workspace: That workspace, in words.
        source: The job or trial that saved it there.
        importance: The share by which shuffling each column raised the loss.
        predictions: The distribution of its predictions of the holdout.
    """

    name: str
    version: int
    workspace: str
    source: str
    importance: dict[str, float] = Field(default_factory=dict)
    predictions: ColumnProfile | None = None


class EnsembleMember(Record):
    """One of the models in an ensemble.

    Attributes:
        trial: The trial that validated it.
        inputs: The values that were drawn for that trial.
        weight: Its share of the mean.
    """

    trial: str
    inputs: dict[str, Scalar]
    weight: float


class Ensemble(Record):
    """The weighted mean of a sweep's best trials.

    Attributes:
        members: Its models.
        row_milliseconds: The CPU time that they take together for one row, on the machine that fitted them.
        megabytes: Their size together.
    """

    members: tuple[EnsembleMember, ...]
    row_milliseconds: float
    megabytes: float


class Lineage(Record):
    """Where a model came from.

    Attributes:
        source: The job or trial that saved it.
        run_id: The MLflow run of that job or trial.
        jobs: The jobs that trained and scored it.
        data: What it was trained on.
        code: The version of the code that trained it.
        trainer: The bundled trainer's name, or empty for a script. None if the version was stored without it.
        environment: What it was trained in.
        inputs: Its hyperparameters.
        metric: The metric that the gate judged it by.
        validation: The scores that its job logged.
        holdout: Its scores on the holdout. For a refit, these and `validation` are those of `refit_of`.
        flow_run: The Prefect run that registered it.
        tags: The spec's tags.
        by_hand: A person chose it, by `model promote` or `model rollback`.
        refitted_by: For a trial that saved no model, the job that fitted it when it was promoted by hand.
        forced: It was registered by `promote.when: always`, whatever its scores.
        follows: For a routine retrain, the version whose recipe it repeats on newer data.
        provisional: It had too few new rows to judge, so they count as new for its successor too.
        restores: For a model that is registered again, the version that first held it.
        replaces: For such a model, the version that it replaces.
        refit_of: For a model that was fitted on the holdout too, the job or trial whose model was judged.
        threshold: The probability from which it calls a row positive, if it holds one.
        function: The user's function, as it was when `metric` was measured with it.
        skill: Its score on the holdout, from 0 for a constant to 1 for a perfect model. None if not kept.
        approval: With `promote.approval`, who approved it.
        release: For a model from another workspace, its origin. Its jobs and its data are not here.
        note: For a choice by hand, who asked for it and why, if that is known.
        features: With `data.features`, a hash of the function's code.
        classes: For a script's model that answers in codes or bare probabilities, the class of each.
        ensemble: If it is an ensemble of trials, its members. `inputs` are then the best trial's.
        spec: The spec that made it, as JSON. Empty if that was not kept.
        typical: A few typical values of each column in the holdout, which its explanations compare with.
        rivals_columns: The inputs of the champion that it faced, which are logged beside its own.
        baseline: For a forecast, what seasonal naive scored on its holdout, by each metric.
        calibration: For a regression, how far the holdout's values lay from its predictions.
    """

    source: str
    run_id: str | None
    jobs: tuple[str, ...]
    data: Dataset
    code: str
    trainer: str | None = None
    environment: Environment
    inputs: dict[str, Scalar]
    metric: str
    validation: dict[str, float] = Field(default_factory=dict)
    holdout: dict[str, float] = Field(default_factory=dict)
    flow_run: str = ""
    tags: dict[str, str] = Field(default_factory=dict)
    by_hand: bool = False
    refitted_by: str | None = None
    forced: bool = False
    follows: int | None = None
    provisional: bool = False
    restores: int | None = None
    replaces: int | None = None
    refit_of: str | None = None
    threshold: float | None = None
    function: OwnMetric | None = None
    skill: float | None = None
    approval: Approval | None = None
    release: Release | None = None
    note: str = ""
    features: str | None = None
    classes: tuple[str, ...] | None = None
    ensemble: Ensemble | None = None
    spec: str = ""
    typical: dict[str, list[Any]] = Field(default_factory=dict)
    calibration: dict[str, list[float]] = Field(default_factory=dict)
    rivals_columns: tuple[str, ...] = ()
    baseline: dict[str, float] = Field(default_factory=dict)

    @property
    def class_settings(self) -> dict[str, Any]:
        """What the scoring code needs to understand a script's classifier. Empty for any other model."""
        data = self.data
        if self.trainer != "" or data.task != "classification":
            return {}
        usual = sorted_classes(data.labels if self.refit_of else data.train_labels or data.labels)
        if (
            len(usual) == 2
            and data.positive == usual[0]
            and not (is_number(usual[0]) or is_boolean(usual[0]))
        ):
            usual.reverse()
        return {"classes": list(self.classes or usual), "settled": self.classes is not None}

    def scoring_schema(self, schema: str | bytes) -> str:
        """Its dataset's schema with those settings, for the code that scores a file or a request."""
        own = {"task": self.data.task, "typical": self.typical, "calibration": self.calibration}
        return json.dumps(json.loads(schema) | self.class_settings | own)

    @property
    def columns(self) -> list[str]:
        """Those that it may be given. A bundled model takes no identifier."""
        rule = self.data.preparation.rule
        unused = {*self.data.unused, *(rule.columns if rule.by_key else ())}
        return [name for name in self.data.features if name not in unused or self.trainer == ""]

    @property
    def goal(self) -> Goal | None:
        """Whether more of `metric` is better. None for a metric that only its job knows."""
        return self.function.goal if self.function else GOALS.get(self.metric)

    @property
    def judged(self) -> Self:
        """The model that earned the scores, which has not seen the holdout."""
        return self.model_copy(update={"source": self.refit_of, "refit_of": None}) if self.refit_of else self

    @property
    def trained_on(self) -> Asset:
        """The rows that it was trained on, as a job's input."""
        return self.data.asset("refit" if self.refit_of else "train")

    @property
    def trained_rows(self) -> int:
        """How many rows it was trained on. 0 for data with no target."""
        return self.data.train_rows + (self.data.holdout_rows if self.refit_of else 0)

    @property
    def trained_until(self) -> float | None:
        """In time order, the latest time among those rows, as seconds since 1970 or as a number."""
        return self.data.refit_until if self.refit_of else self.data.trained_until

    def refitted_in(self, job: Job) -> Self:
        """The lineage of the model that this job has fitted on all the rows."""
        own = {"source": job.name, "run_id": job.run_id, "code": job.code, "environment": job.environment}
        return self.model_copy(update=own | {"refit_of": self.source, "jobs": (*self.jobs, job.name)})

    @property
    def score(self) -> float | None:
        """On the holdout, or for opaque data as the job logged it."""
        return (self.holdout if self.data.task else self.validation).get(self.metric)

    @property
    def entry(self) -> str:
        """Names one registration, so that repeating it adds no version."""
        return f"{self.source}.after-{self.replaces}" if self.restores else self.source


class ModelVersion(Record):
    """One version in the registry. The latest is the champion.

    Attributes:
        name: The model's name, which is the spec's.
        version: Its number, from 1.
        path: Its files on this machine. None for a version in Azure that has not been downloaded.
        created: When it was registered.
        lineage: Where it came from. None for a version that something else registered.
        uri: The name that the workspace knows it by.
    """

    name: str
    version: int
    path: Path | None
    created: datetime
    lineage: Lineage | None
    uri: str = ""


def version_from(entry: str, versions: Iterable[ModelVersion]) -> ModelVersion | None:
    """The version that holds this job's or trial's model, if it was ever registered."""
    return next((v for v in versions if v.lineage and v.lineage.entry == entry), None)


def version_judged_as(source: str, versions: Sequence[ModelVersion]) -> ModelVersion | None:
    """The version that holds this job's or trial's model, or else its refit."""
    refits = (each for each in versions if each.lineage and each.lineage.refit_of == source)
    return version_from(source, versions) or next(refits, None)


def original(version: ModelVersion, versions: Sequence[ModelVersion]) -> ModelVersion:
    """The version that first held this one's model."""
    restores = version.lineage.restores if version.lineage else None
    return next((each for each in versions if each.version == restores), version)
