"""Step: find or build an environment with the declared packages."""

from retrainer.backends import open_workspace
from retrainer.core.packages import packages_for
from retrainer.core.progress import Note, announce
from retrainer.core.records import Connection, Environment
from retrainer.core.spec import Spec
from retrainer.core.wording import describe_environment
from retrainer.tasks.step import step


@step("build environment", describe_environment)
def build_environment(connection: Connection, spec: Spec) -> Environment:
    if spec.environment.image and connection.workspace == "local":
        announce(Note("environment.image is not used locally: the packages are installed on this machine."))
    return open_workspace(connection).resources.ensure_environment(packages_for(spec))
