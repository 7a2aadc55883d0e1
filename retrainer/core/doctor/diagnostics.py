"""What a workspace must do for `retrainer doctor`."""

from typing import TYPE_CHECKING, Any, Protocol

from retrainer.core.records import Compute
from retrainer.core.spec import Spec

if TYPE_CHECKING:
    from retrainer.core.doctor.records import Assumption, Finding


class Diagnostics(Protocol):
    """A check changes nothing. It raises RetrainerError, with a remedy, for what would stop a run."""

    def login(self, spec: Spec) -> "Finding | str":
        """The workspace exists, and answers this machine. No other check is made if this one fails."""

    def roles(self, spec: Spec) -> "Finding | str":
        """The caller may create all that a run of the spec creates."""

    def storage(self, spec: Spec) -> "Finding | str":
        """The caller can read and write the workspace's files."""

    def job_storage(self, spec: Spec) -> "Finding | str":
        """So can a job."""

    def mlflow(self, spec: Spec) -> "Finding | str":
        """The tracking server and the registry answer."""

    def quota(self, spec: Spec, compute: Compute) -> list[str]:
        """Warnings about a target that has no size, so that its preview could check no quota."""

    def network(self, spec: Spec) -> "Finding | str":
        """The workspace's network lets it build the spec's images and start its endpoint."""

    def online(self, spec: Spec) -> list[str]:
        """Warnings of what the spec's online endpoint needs beside quota."""

    def batch(self, spec: Spec) -> "Finding | str":
        """There is something for the spec's batch endpoint to run on."""

    def smoke_compute(self, spec: Spec) -> dict[str, Any] | str:
        """The `compute` of a smoke test: the spec's own, unless that is costly or would be left behind."""

    def assumptions(self, smoke: Spec) -> "list[Assumption]":
        """What the jobs of a smoke test show, however far it came."""

    def clean_up(self, name: str) -> "Finding | str":
        """Stops and removes what the spec of that name has made, outside the state folder."""
