"""Carries out one flow run that the runner has claimed.

It names the flow itself. Prefect's launcher takes that, and steps to run first, from the deployment,
which anyone who reaches the server can edit.
"""

import sys
from contextlib import suppress
from uuid import UUID

from prefect import get_client
from prefect.exceptions import Abort, Pause

from retrainer.deployments.flow_kinds import FLOW_KINDS
from retrainer.tasks.runtime.prefect_private import execute_flow_run

if __name__ == "__main__":
    with get_client(sync_client=True) as client:
        run = client.read_flow_run(UUID(sys.argv[1]))
    with suppress(Abort, Pause):
        execute_flow_run(next(each.flow for each in FLOW_KINDS if each.flow.name == sys.argv[2]), run)
