import pytest

from retrainer.core.result import RunResult
from retrainer.flows.final_state import final_state


@pytest.mark.parametrize("outcome", ["kept", "inconclusive", "incomparable"])
def test_a_challenger_that_is_turned_down_ends_in_a_named_completed_state(outcome):
    state = final_state(RunResult.model_construct(outcome=outcome, reason="Why."))
    assert (state.name, state.is_completed(), state.message) == (outcome.capitalize(), True, "Why.")
