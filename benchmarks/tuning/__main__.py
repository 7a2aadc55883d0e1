"""Prints each table's errors over AutoGluon's, and fails if a target is missed."""

import argparse
import sys
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from statistics import geometric_mean, mean, median

from benchmarks.tuning.contest import SPLITS, Contest, Result
from benchmarks.tuning.entrant import ours
from benchmarks.tuning.tables import NEARLY_SEPARABLE, TABLES, Table

PRESETS = ("medium", "best_v150")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60.0, help="of one core, for each side")
    parser.add_argument("--splits", type=int, default=SPLITS, choices=range(1, SPLITS + 1))
    parser.add_argument("--workers", type=int, default=2, help="contests at once; each uses one core")
    parser.add_argument(
        "--file",
        nargs=3,
        action="append",
        metavar=("PATH", "TARGET", "METRIC"),
        help="roc_auc, log_loss or rmse",
    )
    parser.add_argument("--tables", choices=TABLES, default="reporting")
    options = parser.parse_args()
    tables = [Table(*each) for each in options.file or ()] or TABLES[options.tables]
    ratios = []
    with ProcessPoolExecutor(options.workers, max_tasks_per_child=1) as pool:
        contests = {
            table.name: [Contest(table, split, options.seconds) for split in range(options.splits)]
            for table in tables
        }
        pending = {
            name: (
                [pool.submit(ours, each) for each in some],
                {preset: [pool.submit(each.autogluon, preset) for each in some] for preset in PRESETS},
            )
            for name, some in contests.items()
        }
        for name, (own, theirs) in pending.items():
            sweeps, defaults, times = zip(*(each.result() for each in own), strict=True)
            rivals = {preset: _mean([each.result() for each in some]) for preset, some in theirs.items()}
            preset, rival = min(rivals.items(), key=lambda each: each[1].error)
            sweep, default = _mean(sweeps), _mean(defaults)
            ratio = sweep.error / rival.error, default.error / rival.error
            ratios += [] if name in NEARLY_SEPARABLE else [ratio]
            print(
                f"{name}: {preset} has an error of {rival.error:.4g} in {rival.seconds:.0f} CPU s. "
                f"The sweep has {ratio[0]:.3f} times that in {sweep.seconds:.0f} s, and the default "
                f"{ratio[1]:.3f} in {default.seconds:.1f} s, {median(times):.1f} times boosting's.",
                flush=True,
            )
    by_sweep, by_default = (geometric_mean(each) for each in zip(*ratios, strict=True))
    worst = [max(each) for each in zip(*ratios, strict=True)]
    print(f"sweep: auto has {by_sweep:.3f} (at most 0.98), and {worst[0]:.3f} at worst (at most 1.08).")
    print(f"The default has {by_default:.3f} (at most 1.02), and {worst[1]:.3f} at worst (at most 1.08).")
    return int(by_sweep > 0.98 or by_default > 1.02 or max(worst) > 1.08)


def _mean(results: Sequence[Result]) -> Result:
    return Result(*map(mean, zip(*results, strict=True)))


if __name__ == "__main__":
    sys.exit(main())
