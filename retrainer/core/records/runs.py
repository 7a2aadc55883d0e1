"""What a run depends on. The tasks pass these down as arguments."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from retrainer.core.records.base import Record
from retrainer.core.records.data import Dataset
from retrainer.core.records.jobs import Job
from retrainer.core.spec.backends import BACKENDS, BackendName
from retrainer.core.spec.schema import Azure
from retrainer.programs.reader.parts import Pinned


class Resumption(Record):
    """What a flow run keeps from its earlier process, after a crash or a redeploy.

    Attributes:
        began: When the run first began. None unless it has been resumed.
        data: What its training job was given. Newer data would mean a second job beside that one.
    """

    began: datetime | None = None
    data: Dataset | None = None


class Connection(Record):
    """The result of `connect`, which every other task takes. It holds no client and no secret.

    Attributes:
        workspace: The backend's name: `local` or `azure`.
        home: The state folder on this machine.
        azure: Which Azure ML workspace is meant, and how to log in to it.
        folder: Where the search for Azure's config.json starts.
        withheld_env: The names of the environment variables that no local job or endpoint may inherit.
        resumption: What this flow run keeps from an earlier process.
    """

    workspace: BackendName
    home: Path
    azure: Azure = Azure()
    folder: Path | None = None
    withheld_env: tuple[str, ...] = ()
    resumption: Resumption = Resumption()

    @property
    def block(self) -> str | None:
        """The name of the Prefect block that holds the login, if this workspace uses one."""
        return self.azure.block if BACKENDS[self.workspace].takes_block else None


@dataclass(frozen=True)
class Run:
    """One run of a flow, as the layers below Prefect see it.

    Attributes:
        id: The flow run's id. It survives retries, so that they attach to the run's own jobs.
        force: Start new jobs even if nothing has changed.
        resumed_from: When the run first began, if it has been resumed after a crash or a redeploy.
        pinned: The data files on this machine that the run keeps to. None for the files as they are.
        on_wait: Called with each unfinished job, before the run waits for it.
    """

    id: str
    force: bool = False
    resumed_from: datetime | None = None
    pinned: Pinned | None = field(default=None, compare=False)
    on_wait: Callable[[Job], None] = field(default=lambda job: None, compare=False)
