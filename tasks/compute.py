"""Step: make sure that there is something to run jobs on."""

from retrainer.backends import open_workspace
from retrainer.core.records import Compute, Connection
from retrainer.core.spec import Spec
from retrainer.core.wording import counted
from retrainer.tasks.step import step


@step("ensure compute", lambda compute: f"{compute.name}, {counted(compute.max_jobs, 'job')} at a time")
def ensure_compute(connection: Connection, spec: Spec) -> Compute:
    return open_workspace(connection).resources.ensure_compute(spec.compute)
