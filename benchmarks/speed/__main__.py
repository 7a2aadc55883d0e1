"""Measures retrainer and the baselines in turn, and prints each ratio beside its target."""

import argparse
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks.speed.arena import Arena, Work, arena
from benchmarks.speed.costs import Cost, interleaved
from benchmarks.speed.everyday import parts, pipeline, retraining
from benchmarks.speed.patches import patches
from benchmarks.speed.ratios import Ratio, cpu


def _against_glue(place: Arena, work: Work, rounds: int) -> list[Cost]:
    ours = {"retrainer": lambda: place.retrainer(place.project(work), "run")}
    return interleaved(rounds, {"(a)": partial(place.baseline, "glued", work), **ours})


def lifecycle(place: Arena, rounds: int) -> Iterator[Ratio]:
    work = place.iris()

    def sweep_of_script(*before: str) -> Cost:
        folder = place.prepared(replace(work, script=True))
        for step in before:
            place.step(folder, step)
        return place.step(folder, "sweep")

    with place.served() as served:
        glued, ours, alone, following = interleaved(
            rounds,
            {
                "(a)": partial(served.baseline, "glued", work),
                "retrainer": lambda: served.retrainer(served.project(work), "run"),
                "retrainer's sweep of (a)'s script": sweep_of_script,
                "that sweep after its training job": partial(sweep_of_script, "train"),
            },
        )
    yield cpu("Iris with a server, (a) over retrainer", glued, ours, least=12)
    yield cpu("Iris, (a) over the sweep of its script", glued, alone, least=8)
    yield cpu("Iris, (a) over that sweep after its training job, as in a run", glued, following)
    glued, ours = _against_glue(place, work, rounds)
    yield cpu("Iris with no server, (a) over retrainer", glued, ours, least=10)


def fading(place: Arena, rounds: int) -> Iterator[Ratio]:
    work = place.telco()
    long = work.over(n_estimators=[3000], max_depth=[5, 6, 7, 8])
    with place.served() as served:
        for name, each in {"Telco": work, "Telco with 4 trials of 3,000 trees": long}.items():
            glued, ours = _against_glue(served, each, rounds)
            yield cpu(f"{name}, (a) over retrainer", glued, ours)


def sweep(place: Arena, rounds: int) -> Iterator[Ratio]:
    for name, work in {"Iris": place.iris(), "Telco": place.telco()}.items():
        # Each tracker's database exists already.
        place.baseline("tuned", work.over(n_estimators=[1]), tracked := place.new_folder())
        ours, tuned, floor = interleaved(
            3 * rounds,
            {
                "retrainer": partial(place.step, place.prepared(work), "sweep"),
                "(b)": partial(place.baseline, "tuned", work, tracked),
                "(c)": partial(place.baseline, "floor", work),
            },
        )
        yield cpu(f"{name}, the sweep step over (c)", ours, floor, most=1.3 if name == "Telco" else 1.6)
        yield Ratio(f"{name}, the sweep step over (b), wall", ours.wall / tuned.wall, most=1)


def rerun(place: Arena, rounds: int) -> Iterator[Ratio]:
    place.retrainer(folder := place.project(place.iris()), "run")

    def compare(name: str, where: Arena, times: int) -> Ratio:
        empty = partial(where.python, folder, "-m", "benchmarks.speed.baselines.empty")
        ours, theirs = interleaved(
            times, {"retrainer": partial(where.retrainer, folder, "run"), "empty": empty}
        )
        return cpu(f"An unchanged rerun over an empty flow, {name}", ours, theirs, most=1.2)

    with place.served() as served:
        yield compare("with a server", served, 5 * rounds)
    yield compare("with none", place, 3 * rounds)
    ours, bare = interleaved(
        15 * rounds,
        {
            "--help": partial(place.retrainer, folder, "--help"),
            "pass": partial(place.python, folder, "-c", "pass"),
        },
    )
    yield cpu("--help over python -c pass", ours, bare, most=10)


def recognising(place: Arena, _rounds: int) -> Iterator[Ratio]:
    peaks = []
    for rows in (20_000, 200_000):
        with (file := place.new_folder() / "data.csv").open("w") as text:
            text.write("size,note,label\n")
            text.writelines(f"{row % 997},{'words ' * 330},{row % 2}\n" for row in range(rows))
        folder = place.prepared(Work(file, "label", {}))
        # Through a shell that forks, since a child inherits the peak memory of the process that starts it.
        command = ["sh", "-c", '"$0" -m benchmarks.speed.step recognise; :', sys.executable]
        ratio, peak = subprocess.check_output(command, cwd=folder, env=os.environ | place.variables).split()
        peaks.append(float(peak))
    yield Ratio("Recognising 400 MB of unchanged data over SHA-256, CPU", float(ratio), most=1.3)
    yield Ratio("Its peak memory over that for 40 MB", peaks[1] / peaks[0], most=1.1)


def scale(place: Arena, rounds: int) -> Iterator[Ratio]:
    work = place.iris()
    sized = {n: place.prepared(work.over(n_estimators=[50], random_state=[*range(n)])) for n in (2, 20, 200)}
    base, few, many = interleaved(
        rounds, {f"{n} trials": partial(place.step, sized[n], "sweep") for n in sized}
    )
    yield cpu(
        "A tenth of 200 trials over 20", Cost(many.cpu / 10, many.wall / 10, many.megabytes), few, most=1.2
    )
    further = (many.cpu - few.cpu) / 180 / ((few.cpu - base.cpu) / 18)
    yield Ratio("Each of trials 21 to 200 over each of trials 3 to 20, CPU", further)
    seeds = iter(range(1, 1000))
    with place.served() as served:

        def retrain(folder: Path) -> Cost:
            return served.retrainer(folder, "run", f"--set=train.inputs.random_state={next(seeds)}")

        folders = {count: served.project(work.over()) for count in (1000, 10)}
        for count, folder in folders.items():
            retrain(folder)
            _add_history(folder / ".retrainer", count)
        long, short = interleaved(
            3 * rounds, {f"{n} past jobs": partial(retrain, folders[n]) for n in folders}
        )
    yield cpu("A run after 1,000 jobs over one after 10", long, short, most=1.2)


def _add_history(home: Path, count: int) -> None:
    """Copies of the jobs there, each with an MLflow run of its own."""
    from mlflow import MlflowClient

    client, jobs = MlflowClient(f"sqlite:///{home / 'mlflow.db'}"), sorted((home / "jobs").iterdir())
    for number in range(count - len(jobs)):
        job = jobs[number % len(jobs)]
        copy = job.with_name(f"{job.name.rsplit('-', 2)[0]}-{number:016x}-1")
        shutil.copytree(job, copy, copy_function=os.link)
        run = client.get_run(json.loads((job / "state.json").read_bytes())["run_id"])
        client.create_run(run.info.experiment_id, tags=run.data.tags)


PARTS: dict[str, Callable[[Arena, int], Iterator[Ratio]]] = {
    part.__name__: part
    for part in (retraining, parts, pipeline, lifecycle, sweep, rerun, recognising, scale, fading, patches)
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"some of {', '.join(PARTS)}; by default all")
    parser.add_argument("--rounds", type=int, default=1, help="the quick measures get a multiple of this")
    options = parser.parse_args()
    if unknown := set(options.parts) - PARTS.keys():
        parser.error(f"there is no part called {unknown.pop()}")
    for name in [
        name for name in os.environ if name.startswith(("PREFECT_API", "PREFECT_HOME", "RETRAINER_HOME"))
    ]:
        del os.environ[name]
    ratios = []
    with arena() as place:
        for name in options.parts or PARTS:
            for ratio in PARTS[name](place, options.rounds):
                print(ratio, flush=True)
                ratios.append(ratio)
    return int(not all(ratio.met for ratio in ratios))


if __name__ == "__main__":
    sys.exit(main())
