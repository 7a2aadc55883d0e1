import pytest

from retrainer import IncomparableError
from retrainer.core.records.results import RunResult
from retrainer.flows.final_state import final_state


@pytest.mark.parametrize("outcome", ["kept", "inconclusive"])
def test_a_challenger_that_is_turned_down_ends_in_a_named_completed_state(outcome):
    state = final_state(RunResult.model_construct(outcome=outcome, reason="Why."))
    assert (state.name, state.is_completed(), state.message) == (outcome.capitalize(), True, "Why.")


def test_one_that_cannot_be_judged_ends_in_a_failed_state():
    state = final_state(
        result := RunResult.model_construct(outcome="incomparable", reason="Why.", source="job")
    )
    assert (state.name, state.is_failed(), type(state.data), state.data.result) == (
        "Incomparable",
        True,
        IncomparableError,
        result,
    )
