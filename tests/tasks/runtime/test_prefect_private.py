"""Each test fails if Prefect changes a private part that we use."""

import asyncio
import inspect

import pytest
from prefect.blocks.core import Block
from prefect.flow_engine import run_flow
from prefect.settings import PREFECT_API_URL, temporary_settings

from retrainer.tasks.runtime import prefect_private


def test_a_block_is_loaded_at_once_even_inside_an_event_loop():
    async def load():
        # With no server to ask, loading fails. A coroutine would not have begun, and so would not fail.
        with pytest.raises(ValueError, match="No Prefect API URL"):
            prefect_private.load_block(Block, "webhook/team")

    with temporary_settings(restore_defaults={PREFECT_API_URL}):
        asyncio.run(load())


def test_the_engine_takes_an_existing_run_and_can_return_its_state(monkeypatch):
    signature, calls = inspect.signature(run_flow), []
    monkeypatch.setattr(prefect_private, "run_flow", lambda *a, **k: calls.append(signature.bind(*a, **k)))
    prefect_private.execute_flow_run("the flow", "the run")
    assert calls[0].arguments == {"flow": "the flow", "flow_run": "the run", "return_type": "state"}
    assert "'state'" in str(signature.parameters["return_type"].annotation)
