"""Step: check the spec and open the workspace."""

from retrainer.backends import open_workspace
from retrainer.core.home import connection_for
from retrainer.core.preflight import check_spec
from retrainer.core.records import Connection
from retrainer.core.spec import Spec
from retrainer.tasks.step import step


@step("connect", lambda connection: f"{connection.workspace} workspace at {connection.home}")
def connect(spec: Spec) -> Connection:
    connection = connection_for(spec)
    workspace = open_workspace(connection)
    check_spec(spec)
    workspace.connect()
    return connection
