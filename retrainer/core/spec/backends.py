"""The table of backends: all that the code above them knows about each kind of workspace.

A backend's own code is the package `retrainer.backends.<name>`, which is imported only when it is used.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from retrainer.core.errors import UsageError
from retrainer.core.spec.backend_rules import Refusals, unsupported_locally, unsupported_on_azure

if TYPE_CHECKING:
    from retrainer.core.spec import Spec


@dataclass(frozen=True)
class Backend:
    """One kind of workspace. Times are in seconds.

    Attributes:
        name: The value of the spec's `workspace`.
        title: Names a workspace for people. `to` is its `Connection`.
        unsupported_keys: Finds the keys of a spec that cannot work there.
        embedded: Its jobs, MLflow store and models are in the state folder on this machine.
        takes_block: Its login may come from the Prefect block that `azure.block` names.
        job_timeout: The limit of a job whose spec sets none.
        queue_timeout: How long such a job may wait for compute.
        timeout_range: The shortest and the longest limit that it takes, if it takes only whole seconds.
        sweep_counts_queue: A sweep's limit runs from its submission, so the limit must allow for waiting.
        job_list_interval: How often `serve` may list a spec's jobs.
    """

    name: str
    title: str
    unsupported_keys: "Callable[[Spec], Refusals]" = lambda spec: iter(())
    embedded: bool = False
    takes_block: bool = False
    job_timeout: int | None = None
    queue_timeout: int | None = None
    timeout_range: tuple[int, int] | None = None
    sweep_counts_queue: bool = False
    job_list_interval: int = 30


BACKENDS = {
    each.name: each
    for each in (
        Backend("local", "local workspace at {to.home}", unsupported_locally, embedded=True),
        Backend(
            "azure",
            "Azure ML workspace {to.azure.workspace_name} in {to.azure.resource_group}",
            unsupported_on_azure,
            takes_block=True,
            # Left to itself, Azure lets a job run for weeks.
            job_timeout=6 * 3600,
            queue_timeout=2 * 3600,
            # Its SDK warns that it takes a limit of under a minute for 60 days.
            timeout_range=(60, 60 * 86_400),
            sweep_counts_queue=True,
            # Azure lists a spec's whole history, and throttles reads.
            job_list_interval=300,
        ),
    )
}
DEFAULT_BACKEND = "local"

if TYPE_CHECKING:
    BackendName = str
else:
    # So that pydantic refuses a name that has no row.
    BackendName = Literal[tuple(BACKENDS)]


def backend_named(name: str) -> Backend:
    """The table's row. Raises UsageError for a name that has none."""
    if name not in BACKENDS:
        raise UsageError(f"There is no workspace {name!r}.", f"Use {' or '.join(BACKENDS)}.")
    return BACKENDS[name]
