"""Takes each rule out in turn. A retrain's jobs are reused, so that costs a fit only if it gets further."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any
from unittest.mock import patch

from retrainer.core.gate import rules
from retrainer.core.lifecycle import holdout_scoring
from retrainer.core.new_rows import findings

_LABEL_TESTS = ("one_value", "unknown_classes", "scale", "noise", "ranking", "backwards")


def _removals() -> dict[str, Any]:
    def silent(*_: object) -> None:
        return None

    return {
        **{f"labels: {name}": patch.object(findings.LabelTests, name, silent) for name in _LABEL_TESTS},
        # Each of these two finds flipped labels without the other.
        "labels: both of those": patch.multiple(findings.LabelTests, ranking=silent, backwards=silent),
        **{f"veto: {rule}": patch.dict(rules.VETOES, {rule: silent}) for rule in rules.VETOES},
        "routine test": patch.object(rules, "is_much_worse", silent),
        "refit's check": patch.object(holdout_scoring, "is_much_worse", silent),
    }


def decisive_rules(attempt: Callable[[], float | None]) -> dict[str, float]:
    """For a retrain that shipped nothing: the rules without which it would, each with the loss then.

    `attempt` gives that loss over the earlier model's, or None if nothing would be shipped.
    """
    found = {}
    for name, removal in _removals().items():
        with removal:
            if (loss := attempt()) is not None:
                found[name] = loss
    return found


def report(retrains: Sequence[Mapping[str, float]], harm: float) -> None:
    print("Without the rule          more are shipped  of which harmful")
    for name in _removals():
        losses = [each[name] for each in retrains if name in each]
        print(f"{name:25} {len(losses):16}  {sum(each >= harm for each in losses):16}")
