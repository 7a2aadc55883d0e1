import pytest

from retrainer.core.result import RunResult
from retrainer.flows.outcomes import ending


@pytest.mark.parametrize("outcome", ["kept", "inconclusive", "incomparable"])
def test_a_challenger_that_is_turned_down_ends_in_a_named_completed_state(outcome):
    state = ending(RunResult.model_construct(outcome=outcome, reason="Why."))
    assert (state.name, state.is_completed(), state.message) == (outcome.capitalize(), True, "Why.")
