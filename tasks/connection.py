"""Step: check the spec and open the workspace."""

from retrainer.core.checks.preflight import check_spec
from retrainer.core.formatting import describe_connection
from retrainer.core.records import Connection
from retrainer.core.spec import Spec
from retrainer.core.system.state_dir import connection_for
from retrainer.tasks.blocks import workspace_of
from retrainer.tasks.runtime.step import step


@step("connect", describe_connection)
def connect(spec: Spec) -> Connection:
    check_spec(spec)
    return workspace_of(connection_for(spec)).connect(spec)
