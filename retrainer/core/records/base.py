"""What every record is."""

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    """A frozen value that can be stored as JSON and passed between tasks."""

    model_config = ConfigDict(frozen=True)
