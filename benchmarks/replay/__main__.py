"""Replays real histories: are scores honest, is the model fresh, and are spoiled batches stopped?"""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import chain, repeat

from benchmarks.public_data import path_of
from benchmarks.replay import ablation, freshness, safety
from benchmarks.replay.histories import HISTORIES, UNSEEN

# The histories, the spec and the target for the mean loss.
REPLAYS = {
    "freshness": (HISTORIES, "default", 1.01),
    "unseen": (UNSEEN, "default", 1.01),
    "sweep": (HISTORIES, "sweep: auto", 0.97),
}
SPOILED = {"safety": list(HISTORIES), "unseen-safety": ["stores"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=[*REPLAYS, *SPOILED])
    only, met = parser.parse_args().only, []
    path_of("history")
    with ProcessPoolExecutor() as pool:
        for name, (histories, setting, target) in REPLAYS.items():
            if only in (None, name):
                replays = list(pool.map(freshness.replay, histories.values(), repeat(setting)))
                met.append(freshness.report(replays, target))
        for names in (names for name, names in SPOILED.items() if only in (None, name)):
            results = [*chain(*pool.map(safety.run_case, safety.cases(names)))]
            controls = [*chain(*pool.map(safety.run_case, safety.unspoiled(results)))]
            met.append(safety.report(results, controls))
            ablation.report([each.without for each in results], safety.HARM)
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
