"""How often the gate is wrong, in simulations and on real histories."""

import argparse
from concurrent.futures import ProcessPoolExecutor

from benchmarks.gating import routine, simulated


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["simulated", "routine"])
    parser.add_argument("--years", type=int, default=40)
    args = parser.parse_args()
    with ProcessPoolExecutor() as pool:
        if args.only != "routine":
            simulated.report(pool, args.years)
        if args.only != "simulated":
            routine.report(pool)


if __name__ == "__main__":
    main()
