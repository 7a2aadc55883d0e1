"""Takes each rule out in turn. A retrain's jobs are reused, so that costs a fit only if it gets further."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any
from unittest.mock import patch

from retrainer.core.evaluation import gate, refit
from retrainer.core.new_rows import labels


def _removals() -> dict[str, Any]:
    def without(table: Mapping[Any, Any], name: object) -> Any:
        return patch.dict(table, {key: value for key, value in table.items() if key != name}, clear=True)

    return {
        **{f"labels: {name}": without(labels.TESTS, name) for name in labels.TESTS},
        **{f"veto: {rule.name.lower()}": without(gate.VETOES, rule) for rule in gate.VETOES},
        "refit's check": patch.object(refit, "is_much_worse", lambda *_: False),
        "routine test": patch.object(gate, "is_much_worse", lambda *_: False),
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
