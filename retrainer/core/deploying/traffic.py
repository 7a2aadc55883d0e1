"""How an endpoint's traffic is divided. Pure functions."""

from collections.abc import Mapping, Sequence


def shift_traffic(traffic: Mapping[str, int], to: str, share: int) -> dict[str, int]:
    """`to` gets its share, and the others divide the rest as they stand now."""
    others = {name: each for name, each in traffic.items() if name != to and each}
    if not others:
        return {to: 100} if share else {}
    exact = {name: each * (100 - share) / sum(others.values()) for name, each in others.items()}
    whole = {name: int(each) for name, each in exact.items()}
    spare = 100 - share - sum(whole.values())
    for name in sorted(whole, key=lambda name: (whole[name] - exact[name], name))[:spare]:
        whole[name] += 1
    return {name: each for name, each in (whole | {to: share}).items() if each}


def steps_left(traffic: Mapping[str, int], to: str, steps: Sequence[int]) -> list[int]:
    """The shares to hold before all of it. There are none if nothing else serves."""
    if not traffic.keys() - {to}:
        return []
    return [share for share in steps if traffic.get(to, 0) <= share < 100]
