"""Serves 100 small specs, first idle and then all due in one minute. It takes about 20 minutes."""

import json
import subprocess
import sys
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psutil

from benchmarks.speed.arena import Arena, arena
from benchmarks.speed.ratios import Ratio

SPECS, IDLE_SECONDS, MOST_SECONDS = 100, 60, 3600


def write_specs(folder: Path, cron: str) -> list[str]:
    for number in range(SPECS):
        spec = {"name": f"s{number}", "data": {"path": "iris.csv", "target": "target"}}
        more = {"train": {"inputs": {"model": "linear"}}, "triggers": {"cron": cron}}
        (draft := folder / "draft").write_text(json.dumps(spec | more))
        draft.replace(folder / f"s{number}.yaml")
    return [f"--spec=s{number}.yaml" for number in range(SPECS)]


def usage(service: psutil.Process) -> tuple[float, float]:
    """Gigabytes and CPU seconds, with its servers, flows and jobs. Shared memory counts once."""
    memory = seconds = 0.0
    for each in (service, *service.children(recursive=True)):
        with suppress(psutil.Error):
            memory += each.memory_full_info().pss / 1e9
            seconds += sum(each.cpu_times()[:2])
    return memory, seconds


def measure(place: Arena, service: psutil.Popen, log: Path) -> list[Ratio]:
    while "Serving." not in log.read_text():
        if service.poll() is not None:
            raise RuntimeError(log.read_text())
        time.sleep(1)
    time.sleep(IDLE_SECONDS / 2)
    before = usage(service)[1]
    time.sleep(IDLE_SECONDS)
    peak, seconds = usage(service)
    idle = Ratio("Idle, GB", peak, most=1, aside=f"; {(seconds - before) / IDLE_SECONDS:.0%} of a core")
    print(idle, flush=True)
    due = (datetime.now(UTC) + timedelta(minutes=2.5)).replace(second=0)
    write_specs(place.folder, f"{due.minute} {due.hour} * * *")
    while log.read_text().count(" ended as ") < SPECS and time.time() < due.timestamp() + MOST_SECONDS:
        time.sleep(3)
        peak = max(peak, usage(service)[0])
    aside = f"; in {(time.time() - due.timestamp()) / 60:.0f} minutes, with at most {peak:.1f} GB"
    print(done := Ratio("Completed", log.read_text().count("ended as Completed") / SPECS, 1, aside=aside))
    return [idle, done]


def main() -> None:
    with arena() as place, (log := place.folder / "serve.log").open("w") as output:
        place.iris()
        words = [
            sys.executable,
            "-m",
            "retrainer",
            "serve",
            "--port=0",
            *write_specs(place.folder, "0 0 29 2 *"),
        ]
        service = psutil.Popen(words, cwd=place.folder, stdout=output, stderr=subprocess.STDOUT)
        try:
            found = measure(place, service, log)
        finally:
            service.terminate()
            service.wait()
    sys.exit(not all(each.met for each in found))


if __name__ == "__main__":
    main()
