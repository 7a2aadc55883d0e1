"""SIGKILL to the flow, the runner and the Prefect server, at seeded moments in every step."""

import random
import re
import signal
import sqlite3
import sys
import time
from collections import Counter
from contextlib import closing, suppress

import httpx
import psutil
import pytest

from tests.project import customers, eventually, grid, is_gone
from tests.serving import Service, all_runs, with_word

# With about how many seconds each takes, so that a kill can land anywhere in it.
WATCH_SECONDS = 3
STEPS = {
    "start": 4,
    "connect": 1,
    "register-data": 3,
    "build-environment": 0.15,
    "ensure-compute": 0.1,
    "submit-training": 4,
    "run-sweep": 4,
    "gate": 4,
    "register-model": 2,
}
VICTIMS = {"flow": "flow_process", "server": "server_process", "runner": "retrainer serve"}
# No kill: SIGTERM to the runner.
REDEPLOY = "redeploy"


class Torment:
    def __init__(self, project, seed):
        self.project, self.random, self.kills, self.rounds = project, random.Random(seed), Counter(), 0
        self.starts, go = project.write_held_script(
            sweep=grid(0.1, 0.2),
            promote={"when": "always"},
            triggers={
                "max_resumes": 100,
                "resume_seconds": 0,
                "new_data": {"poll_seconds": 1, "settle_seconds": 1},
            },
        )
        go.touch()
        project.data_file.unlink()
        self.service = Service([project], "--no-mlflow")
        self.log = project.home / "service/churn.log"

    def round(self, plan, share=1):
        """One run on new data, with a kill for each step and victim of the plan that it lives to meet."""
        self.rounds += 1
        rows = customers(300 + 10 * self.rounds)
        self.log.unlink(missing_ok=True)
        if self.rounds % 3:
            self.project.write_data(rows)
        else:
            rows.to_csv(self.project.folder / "other.csv", index=False)
            runs, form = self.service.runs("churn"), {"force": True, "data_path": "other.csv"}
            runs.client.create_flow_run_from_deployment(runs.deployment, parameters=form)
        for step, victim in plan:
            delay = self.random.uniform(0, STEPS.get(step, WATCH_SECONDS)) * share
            if step != "watch":
                eventually(lambda step=step: self._has_reached(step), 300, pause=0.01)
            time.sleep(delay)
            self._kill(victim, watching=step == "watch")
        eventually(self._has_ended, 300, pause=0.5)
        self._check()

    def _place(self):
        """How many of STEPS the flow's process has behind it."""
        text = self.log.read_text() if self.log.exists() else ""
        return ("Beginning flow run" in text) + len(
            set(re.findall(r"Task run '(\S+)' - Finished in state Comp", text))
        )

    def _has_reached(self, step):
        return self.log.exists() and self._place() >= list(STEPS).index(step)

    def _kill(self, victim, *, watching):
        processes = self.service.processes()
        flows = with_word(processes, VICTIMS["flow"])
        if not (flows or watching) or (place := self._place()) >= len(STEPS):
            return
        # A server that was killed a moment ago may not be back yet.
        word = VICTIMS.get(victim, VICTIMS["runner"])
        process = eventually(lambda: with_word(self.service.processes(), word))[0]
        if victim != "server":
            self.log.unlink(missing_ok=True)
        with suppress(psutil.NoSuchProcess):
            process.send_signal(signal.SIGTERM if victim == REDEPLOY else signal.SIGKILL)
        self.kills[list(STEPS)[place] if flows else "watch", victim] += 1
        if victim in ("runner", REDEPLOY):
            assert self.service.process.wait() == (0 if victim == REDEPLOY else -signal.SIGKILL)
            tethered = with_word(processes, "servers.child_process")
            eventually(lambda: all(is_gone(each.pid) for each in tethered), 30)
            self.service.start()
        if victim != "server":
            # The next attempt starts a new log, unless the run had just ended.
            eventually(lambda: self.log.exists() or self._has_ended(), 300, pause=0.2)
            if not self.log.exists():
                self.log.write_text(
                    "Beginning flow run" + "".join(f"Task run '{s}' - Finished in state Comp" for s in STEPS)
                )

    def _has_ended(self):
        with suppress(httpx.HTTPError):
            runs = all_runs(self.service.runs("churn"))
            return len(runs) >= self.rounds and runs[-1].state.is_final() and not runs[-1].state.is_crashed()

    def _check(self):
        project, rounds = self.project, self.rounds
        runs = all_runs(self.service.runs("churn"))
        assert [run.state.name for run in runs] == ["Completed"] * rounds, runs[-1].state.message
        jobs = project.jobs()
        assert all(job.status == "completed" and job.name.endswith("-1") for job in jobs), jobs
        assert Counter(job.step for job in jobs) == {
            "train": rounds,
            "sweep": rounds,
            "score": 2 * rounds - 1,
        } | ({"check": rounds - 1} if rounds > 1 else {})
        assert len(self.starts()) == 3 * rounds
        versions = project.versions()
        assert [version.lineage.flow_run for version in versions] == [str(run.id) for run in runs]
        assert (project.workspace.models.fetch(versions[-1]) / "MLmodel").is_file()
        for database in ["prefect/prefect.db", *["mlflow.db"] * (project.kind == "local")]:
            with closing(sqlite3.connect(project.home / database, timeout=60)) as store:
                assert store.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        eventually(lambda: len(self.service.processes()) == 2, 90, pause=0.2)

    def finish(self):
        self.service.process.terminate()
        assert self.service.process.wait(60) == 0
        eventually(lambda: not self.service.processes(), 10)


@pytest.fixture
def torment():
    made = []
    yield lambda project, seed: made.append(Torment(project, seed)) or made[-1]
    for each in made:
        each.service.kill()


@pytest.mark.slow
def test_one_kill_each_of_the_flow_the_server_and_the_runner(project, torment, warm_jobs, migrated_prefect):
    migrated_prefect(project.home / "prefect")
    trial = torment(project, 0)
    trial.round([("start", "server"), ("register-data", "flow"), ("submit-training", "runner")], share=0.3)
    trial.finish()
    assert {victim for _, victim in trial.kills} == set(VICTIMS)


@pytest.mark.soak
def test_sigterm_to_the_service_puts_its_run_back(anywhere, torment):
    trial = torment(anywhere, 0)
    trial.round([("submit-training", REDEPLOY), ("run-sweep", REDEPLOY)], share=0.5)
    (run,) = all_runs(runs := trial.service.runs("churn"))
    names = [state.name for state in runs.history(run)]
    assert (names.count("AwaitingRestart"), names.count("Crashed")) == (2, 0)
    trial.finish()


@pytest.mark.soak
@pytest.mark.timeout(4 * 3600)
def test_a_hundred_kills_on_each_workspace(anywhere, torment, capsys):
    trial = torment(anywhere, anywhere.kind)
    while left := 100 - trial.kills.total():
        plan = [("watch", trial.random.choice(["runner", "server"]))]
        plan += [(step, trial.random.choice(list(VICTIMS))) for step in STEPS]
        trial.round(plan[-left:])
    trial.finish()
    by_step, by_victim = (Counter(key[n] for key in trial.kills.elements()) for n in (0, 1))
    with capsys.disabled():
        print(f"\n{anywhere.kind}: {trial.rounds} runs, {dict(by_step)}, {dict(by_victim)}", file=sys.stderr)
    assert (set(by_step), set(by_victim)) == ({"watch", *STEPS}, set(VICTIMS))
