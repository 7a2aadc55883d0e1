"""A version of the data, and how it was read and split."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field, model_validator

from retrainer.core.records.base import Record
from retrainer.core.records.new_rows import NewRows
from retrainer.core.records.resources import Asset
from retrainer.programs.dataset.column_roles import Forecast
from retrainer.programs.dataset.read_options import ColumnType, Reading

Task = Literal["classification", "regression"]


class SplitRule(Record):
    """Rows that agree on `columns` are a group.

    A row is held out when its `time` is after the `cutoff`, or when it is in the `holdout` file. With
    neither, when its group's hash falls below `fraction`.
    """

    scheme: int
    columns: tuple[str, ...]
    by_key: bool
    fraction: float
    time: str | None = None
    window: str | None = None
    # The holdout file's version.
    holdout: str | None = None
    # With a key: the columns that tell one of a group's rows from another.
    identity: tuple[str, ...] = ()
    # Rows that are further than this from the newest are in neither part.
    history: str | None = None
    cutoff: float | None = None
    # The column that names a row, if the key is an entity with several.
    row_id: str | None = None
    # A few times that lie far beyond this one are slips, and count as blank.
    horizon: float | None = None


class Preparation(Record):
    """How a file is read and split, with column names exactly as the file has them."""

    revision: int
    target: str
    columns: tuple[str, ...]
    drop: tuple[str, ...]
    na_values: tuple[str, ...]
    rule: SplitRule
    # The other fields of a Reading, where they are set.
    settings: dict[str, Any] = Field(default_factory=dict)
    # Dropped, but left in the training part for validation.
    hidden: tuple[str, ...] = ()
    weight: str | None = None
    forecast: Forecast | None = None

    @property
    def reading(self) -> Reading:
        return Reading(columns=self.columns, na_values=self.na_values, **self.settings)


class ColumnProfile(Record):
    """A column's type, blanks and distribution, for comparing it with later data."""

    type: ColumnType
    missing: int
    # The file wrote its numbers or dates in some other way than plainly.
    respelled: bool = False
    # Its decimal mark or its order of day and month, and whether none of its own cells showed that.
    convention: str | None = None
    assumed: bool = False
    # How many values the distribution comes from: 50 quantiles, or the commonest categories by their hash.
    sampled: int = 0
    quantiles: tuple[float, ...] = ()
    shares: dict[str, float] = Field(default_factory=dict)

    @property
    def bounds(self) -> tuple[float, float]:
        return min(self.quantiles, default=0), max(self.quantiles, default=0)


class SplitAudit(Record):
    """Sampled rows, by which later data shows whether rows have moved across the split.

    Each row is hex: whether it is held out, then a byte for each column. See `programs.prepare.split_audit`.
    """

    columns: tuple[str, ...] = ()
    rows: dict[str, dict[int, str]] = Field(default_factory=dict)


class Profile(Record):
    """Enough of a dataset to compare later data with."""

    columns: dict[str, ColumnProfile]
    # A hash of the first n rows, for up to 128 values of n.
    checkpoints: dict[int, int]
    witnesses: SplitAudit = SplitAudit()
    # A hash of all the rows, whatever their order.
    digest: int | None = None
    # The smallest hashes of its rows, which are a sample by which to tell how many rows other data shares.
    sketch: tuple[int, ...] = ()


class SeriesFacts(Record):
    """Of a panel.

    Attributes:
        count: How many series it has.
        step: From one row of a series to its next, such as `1 week`.
        horizon: The length of a forecast, such as `8 weeks`.
        season: The rows after which a series repeats itself.
    """

    count: int
    step: str
    horizon: str
    season: int


class Dataset(Record):
    """One version of the data, prepared in one way. It is the result of `register_data`.

    Data with no target is passed to a script whole, so it has no task, no rows and no parts.

    Attributes:
        id: Names the prepared parts. It depends on the version and on the preparation.
        version: A hash of the data's bytes.
        preparation: How the data was read and split.
        task: `classification` or `regression`. None for data with no target.
        classes: How many distinct labels the training part holds.
        labels: The rows of each class, in both parts together. Empty for regression.
        rows: How many rows have a target.
        train_rows: How many of those are in the training part.
        holdout_rows: How many of those are held out for the gate.
        columns: The name of every column that was read.
        features: The columns that a model may learn from.
        images: The features that are pictures.
        free_text: The features that are free text.
        series: For a forecast, what its series are like.
        unused: The identifiers and constants among the features, which bundled trainers leave out.
        unused_notes: Why those are left out.
        notes: What the reader repaired or assumed.
        findings: For each check of the data by itself that found something, what it found.
        profile: Enough of the data to compare later data with.
        warnings: What one run told its user: the notes, and the findings of all checks that warn.
        train_labels: The rows of each class in the training part.
        train_mean: The mean of the target in the training part.
        trained_until: In time order, the latest time in the training part, as seconds since 1970 or as a
            number.
        refit_until: In time order, the latest time in either part. None without a part for a refit.
        kept_since: With `data.history`, the time before which rows were left out.
        latest: The latest time in each column that may say when a row is from.
        leaks: The features that nearly give the target away.
        proven_leaks: Those of them against which there is more than a good score.
        new_rows: What one run found in the rows that were new since its champion's data.
        taken: When a run began to read it.
        is_folder: For data with no target, whether it is a folder.
        reused: The workspace already held it.
        source: What the data was read from, on Azure or for data with no target.
        uri: On Azure, the folder of its parts.
        job: For data that lives in Azure, the job that prepared it.
        job_seconds: How long that job ran.
        positive: The class that precision, recall, F1 and costs speak of. With None they speak of the last of
            two classes, or of each of several in its turn.
        positive_named: The spec named that class.
        costs: Those of a false negative and of a false positive, as one run's spec gave them.
    """

    id: str
    version: str
    preparation: Preparation
    task: Task | None
    classes: int
    labels: dict[str, int]
    rows: int
    train_rows: int
    holdout_rows: int
    columns: tuple[str, ...]
    features: tuple[str, ...]
    images: tuple[str, ...] = ()
    free_text: tuple[str, ...] = ()
    series: SeriesFacts | None = None
    unused: tuple[str, ...] = ()
    unused_notes: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    findings: dict[str, str] = Field(default_factory=dict)
    profile: Profile | None = None
    warnings: tuple[str, ...] = ()
    train_labels: dict[str, int] = Field(default_factory=dict)
    train_mean: float = 0
    trained_until: float | None = None
    refit_until: float | None = None
    kept_since: float | None = None
    latest: dict[str, float] = Field(default_factory=dict)
    leaks: tuple[str, ...] = ()
    proven_leaks: tuple[str, ...] = ()
    new_rows: NewRows | None = None
    taken: datetime | None = None
    is_folder: bool = False
    reused: bool = False
    source: str = ""
    uri: str = ""
    job: str = ""
    job_seconds: float = 0
    positive: str | None = None
    positive_named: bool = False
    costs: tuple[float, float] | None = None

    @model_validator(mode="before")
    @classmethod
    def _list_leaks(cls, stored: Any) -> Any:
        """A dataset that was stored without the list names its leaks in the finding."""
        if not isinstance(stored, dict) or stored.get("leaks") is not None:
            return stored
        finding = stored.get("findings", {}).get("leaks", "")
        return stored | {"leaks": [name for name in stored.get("features", ()) if repr(name) in finding]}

    def asset(self, part: Literal["train", "holdout", "refit", "schema"]) -> Asset:
        """One of its parts, as a job's input."""
        return Asset(kind=part, id=self.id, uri=self.uri)

    @property
    def scored_as(self) -> str | None:
        """The task whose metrics apply."""
        return "forecasting" if self.series else self.task

    @property
    def time_is_date(self) -> bool:
        """Whether the column of times holds dates."""
        column = self.profile.columns.get(self.preparation.rule.time or "") if self.profile else None
        return column is not None and column.type == "date"
