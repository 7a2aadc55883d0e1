"""Monitors three real histories week by week, and times an endpoint with and without its log."""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor

from benchmarks.monitoring import alarms, latency, promotions
from benchmarks.monitoring.replay import replay
from benchmarks.public_data import path_of
from benchmarks.replay.histories import HISTORIES, SETTINGS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["alarms", "promotions", "latency"])
    parser.add_argument("--setting", choices=SETTINGS, default="default")
    args, met = parser.parse_args(), []
    path_of("history")
    if args.only in (None, "alarms"):
        with ProcessPoolExecutor() as pool:
            met.append(alarms.report([*pool.map(replay, HISTORIES, [args.setting] * len(HISTORIES))]))
    if args.only in (None, "promotions"):
        with ProcessPoolExecutor() as pool:
            met.append(promotions.report([*pool.map(promotions.trials, HISTORIES)]))
            promotions.report([*pool.map(promotions.trials, ("hotel", "stores"))])
    if args.only in (None, "latency"):
        met.append(latency.report())
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
