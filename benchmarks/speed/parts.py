"""Runs the parts of a benchmark that the command line names, or all of them."""

import sys
from collections.abc import Callable, Iterable

from benchmarks.speed.arena import Arena, arena
from benchmarks.speed.ratios import Ratio


def run_parts(*parts: Callable[[Arena], Iterable[Ratio]]) -> None:
    """Exits with 1 if a target is missed."""
    named, met = {each.__name__: each for each in parts}, True
    with arena() as place:
        for name in sys.argv[1:] or named:
            for ratio in named[name](place):
                print(ratio, flush=True)
                met &= ratio.met
    sys.exit(not met)
