"""What every record is, and how one that was stored is opened."""

import json
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict

from retrainer.core.errors import UsageError

Migration = Callable[[dict[str, Any]], dict[str, Any]]


class Record(BaseModel):
    """A frozen value that can be stored as JSON and passed between tasks."""

    model_config = ConfigDict(frozen=True)


class VersionedRecord(Record):
    """A record that is stored by itself. To change one, raise its `format` and add a migration."""

    # Each takes the JSON of the format that is its key to the next format.
    MIGRATIONS: ClassVar[Mapping[int, Migration]] = {}

    format: int = 1

    @classmethod
    def parse(cls, content: bytes, where: object = None) -> Self:
        """In today's format. `where` names the file in the UsageError that a later format raises."""
        stored, latest = dict(json.loads(content)), cls.model_fields["format"].default
        require_format(where or f"A stored {cls.__name__}", found := stored.get("format", 1), latest)
        for each in range(found, latest):
            stored = cls.MIGRATIONS[each](stored)
        return cls.model_validate(stored | {"format": latest})


def require_format(where: object, found: int, latest: int) -> None:
    if found > latest:
        raise UsageError(
            f"{where} has format {found}, and this release reads up to {latest}.", "Upgrade retrainer."
        )
