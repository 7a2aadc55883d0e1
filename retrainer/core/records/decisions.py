"""What waits for a person, and what came of their decision."""

from datetime import datetime
from typing import Literal

from retrainer.core.records.base import Record
from retrainer.core.records.endpoints import Deployed
from retrainer.core.records.models import Approval, Lineage

Action = Literal["approve", "reject", "roll back"]


class Candidate(Record):
    """A challenger that passed the gate against the version `champion`. `decision` is stored apart."""

    format: int = 1
    number: int = 0
    lineage: Lineage
    champion: int | None
    asked: datetime
    decision: Approval | None = None
    # The gate has judged the challenger before this one again, and turned it down.
    withdrawn: bool = False

    @property
    def name(self) -> str:
        """What the run's result calls it."""
        return self.lineage.judged.source

    @property
    def key(self) -> str:
        return f"{self.number}.{self.lineage.source}"


class Decided(Record):
    """The result of `decide`, and the output of `model approve --json` and `model reject --json`.

    Attributes:
        action: `approve`, `reject` or `roll back`.
        message: What was done, in words for people.
        version: The champion afterwards, if there is one.
        added: This call registered that version.
        challenger: The job or trial whose model was approved or rejected.
        approval: Who approved or rejected it, when and why.
        deployed: The endpoints that were made to serve the champion.
    """

    action: Action
    message: str
    version: int | None
    added: bool = False
    challenger: str | None = None
    approval: Approval | None = None
    deployed: Deployed | None = None
