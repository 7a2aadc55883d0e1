"""Step: find or build an environment with the declared packages."""

from retrainer.core.formatting import describe_environment
from retrainer.core.records import Connection, Environment
from retrainer.core.spec import Spec
from retrainer.core.steps import LifecycleStep
from retrainer.tasks.blocks import workspace_of
from retrainer.tasks.runtime.hold_workspace import hold_until_flow_ends
from retrainer.tasks.runtime.step import step


@step(LifecycleStep.BUILD_ENVIRONMENT, describe_environment)
def build_environment(connection: Connection, spec: Spec) -> Environment:
    """Find an environment with the spec's packages, or build one. The same packages are built once.

    Args:
        connection: The result of `connect`.
        spec: The spec.

    Returns:
        The environment that the training job will run in.

    Raises:
        UsageError: The spec's `environment` cannot work on this workspace.
        BuildError: The packages could not be installed.
    """
    hold_until_flow_ends(workspace := workspace_of(connection))
    return workspace.resources.ensure_environment(spec)
