"""Carries out one flow run that the runner has claimed.

It names the flow itself. Prefect's launcher takes that, and steps to run first, from the deployment,
which anyone who reaches the server can edit.
"""

import sys
from contextlib import suppress
from uuid import UUID

from prefect import get_client
from prefect.exceptions import Abort, Pause

from retrainer.deployments.flow_kinds import FLOW_KINDS, RETRAINING
from retrainer.tasks.runtime.prefect_private import execute_flow_run

if __name__ == "__main__":
    with get_client(sync_client=True) as client:
        run = client.read_flow_run(UUID(sys.argv[1]))
    with suppress(Abort, Pause):
        kind = next((each for each in FLOW_KINDS if sys.argv[2:] == [each.flow.name]), RETRAINING)
        execute_flow_run(kind.flow, run)
