"""Replays three real histories: is the model as fresh as a cron job's, and are spoiled batches stopped?"""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import chain, product

from benchmarks.public_data import path_of
from benchmarks.replay import freshness, safety
from benchmarks.replay.histories import HISTORIES, SETTINGS, SWEEP


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["freshness", "safety", "sweep"])
    only, met = parser.parse_args().only, []
    path_of("history")
    with ProcessPoolExecutor() as pool:
        if only in (None, "freshness"):
            replays = [pool.submit(freshness.replay, *each) for each in product(HISTORIES.values(), SETTINGS)]
            met.append(freshness.report([each.result() for each in replays]))
        if only in (None, "sweep"):
            replays = [pool.submit(freshness.replay, *each) for each in product(HISTORIES.values(), SWEEP)]
            met.append(freshness.report([each.result() for each in replays], target=0.97))
        if only in (None, "safety"):
            results = [*chain(*pool.map(safety.run_case, safety.cases()))]
            controls = [*chain(*pool.map(safety.run_case, safety.unspoiled(results)))]
            met.append(safety.report(results, controls))
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
