"""The local workspace's one compute target."""

from retrainer.backends.local.compute import this_machine
from retrainer.backends.local.jobs import LocalJobs
from retrainer.core.errors import UsageError
from retrainer.core.records import Target
from retrainer.core.spec.sections.compute import ComputeSection


class LocalTargets:
    def __init__(self, jobs: LocalJobs) -> None:
        self._jobs = jobs

    def list(self) -> list[Target]:
        statuses = [job.status for job in self._jobs.list()]
        return [
            Target(
                name=this_machine(ComputeSection()).name,
                type="local",
                state="running",
                nodes=1,
                max_nodes=1,
                running_jobs=statuses.count("running"),
                queued_jobs=statuses.count("queued"),
            )
        ]

    def start(self, name: str) -> None:
        raise UsageError("The local workspace has no machine to start or stop.", "Use --workspace azure.")

    stop = start
