"""Draws a sweep's trials."""

import itertools
import math
import random


def points_of(space, sampling):
    if sampling["samplingAlgorithmType"] == "Grid":
        choices = itertools.product(*(arguments[0] for _, arguments in space.values()))
        return (dict(zip(space, point, strict=True)) for point in choices)
    source = random.Random(sampling.get("seed"))

    def draw(kind, arguments):
        if kind in ("choice", "randint"):
            return source.choice(arguments[0]) if kind == "choice" else source.randrange(*arguments)
        value = (source.uniform if "uniform" in kind else source.gauss)(*arguments[:2])
        value = math.exp(value) if "log" in kind else value
        # A float even for a whole step: the less convenient of the two that Azure might give.
        return float(round(value / arguments[2]) * arguments[2]) if kind[0] == "q" else value

    return ({name: draw(*each) for name, each in space.items()} for _ in itertools.count())
