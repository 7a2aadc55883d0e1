"""The parts of Prefect's client that are private or undocumented. Check these when Prefect is upgraded."""

from typing import Any, TypeVar, cast

from prefect import Flow
from prefect.blocks.core import Block
from prefect.client.schemas.objects import FlowRun
from prefect.flow_engine import run_flow

B = TypeVar("B", bound=Block)


def load_block(kind: type[B], name: str) -> B:
    """Reads a saved block, and raises ValueError if the server has none of that name."""
    # Without `_sync`, `load` returns a coroutine wherever Prefect takes the caller to be asynchronous.
    return cast(B, kind.load(name, _sync=True))  # type: ignore[call-arg]


def execute_flow_run(flow: Flow[..., Any], run: FlowRun) -> None:
    """Carries out an existing flow run in this process. A failure of the flow becomes the run's state."""
    # Calling a flow makes a new run, and Prefect's launcher runs whatever code the deployment names.
    run_flow(flow, flow_run=run, return_type="state")
