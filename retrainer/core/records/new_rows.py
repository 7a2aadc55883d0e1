"""What the check of the rows that are new since the champion's data found."""

from typing import Literal

from pydantic import Field

from retrainer.core.records.base import Record


class ChampionOnNewRows(Record):
    """The champion's score on rows that it has never seen.

    Attributes:
        rows: How many rows are new since its data.
        score: Its score on them.
        expected: Its usual score: the median of earlier champions' on their new rows, or else its own on its
            holdout.
        metric: What both scores measure.
        degraded: The score has clearly fallen, or is clearly below `promote.floor`.
        version: If the champion had too few new rows to judge, the earlier version whose score this is.
    """

    rows: int
    score: float
    expected: float
    metric: str
    degraded: bool = False
    version: int | None = None


class Finding(Record):
    """Something wrong with the new rows.

    Attributes:
        check: The key under `data.checks` that says what to do about it.
        text: The rows and the evidence, in words.
        harmful: For `new_inputs`, a model that is trained on these rows may well be worse on sound ones.
    """

    check: Literal["new_labels", "new_inputs", "leaks", "row_count"]
    text: str
    harmful: bool = False


class NewRows(Record):
    """The result of checking the new rows. Only a run that has a champion and other data has one.

    Attributes:
        job: The check job. Its name is what `--accept-rows` takes.
        reused: Another run started that job.
        job_seconds: How long the job ran.
        rows: How many rows are new, or have another label than before. None if the job failed.
        accepted: A person has accepted some or all of them.
        accepted_by: Who last did, and why.
        findings: What is wrong with the rows that nobody has accepted.
        champion: The champion's score on the new rows, if they allow one.
        skill: That score on a scale from 0 for a constant prediction to 1 for a perfect one.
        notice: If the champion has degraded, that in words.
        drift: For each column, the distance from 0 to 1 between the new rows and the champion's data.
        leaks: The columns that give the target away in some rows, whether accepted or not.
    """

    job: str
    reused: bool = False
    job_seconds: float = 0
    rows: int | None = None
    accepted: bool = False
    accepted_by: str = ""
    findings: tuple[Finding, ...] = ()
    champion: ChampionOnNewRows | None = None
    skill: float | None = None
    notice: str = ""
    drift: dict[str, float] = Field(default_factory=dict)
    leaks: tuple[str, ...] = ()
