"""Step: find or build an environment with the declared packages."""

from retrainer.core.formatting import describe_environment
from retrainer.core.records import Connection, Environment
from retrainer.core.spec import Spec
from retrainer.tasks.blocks import workspace_of
from retrainer.tasks.runtime.step import step


@step("build environment", describe_environment)
def build_environment(connection: Connection, spec: Spec) -> Environment:
    return workspace_of(connection).resources.ensure_environment(spec)
