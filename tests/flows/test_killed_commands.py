"""SIGKILL at seeded moments in a query's snapshot, the refit, an approval, a release and monitoring."""

import random
import signal
import sys
import time
from collections import Counter
from contextlib import suppress

import pandas as pd
import psutil
import pytest

from retrainer.backends.local.gc import collect
from tests import forked_commands
from tests.postgres import execute
from tests.project import Project, customers, eventually, server_variables

ROWS = 200
QUERY = "select * from orders where (select true from pg_sleep(0.5))"
# What a command prints as the phase begins, and about how many seconds the phase takes.
IN_A_RUN = {"snapshot": ("register data: started", 0.7), "refit": ("-refit-", 1.5)}
PHASES = (*IN_A_RUN, "approval", "release", "monitoring")


class Owner:
    """Retrains from a database, approves the model, releases it, scores with it and monitors it."""

    def __init__(self, project, production, database, most_kills):
        self.project, self.production, self.database = project, production, database
        self.random, self.kills, self.most_kills = random.Random(project.kind), Counter(), most_kills
        self.rounds, self.seconds, self.log = 0, {}, project.folder.with_name("command.log")
        execute(
            database, "create table orders (usage float, visits int, plan text, churn text, id text, at date)"
        )
        project.write_spec(
            data={"sql": {"url": "env:WAREHOUSE_URL", "query": QUERY}, "target": "churn"},
            split={"time": "at", "key": "id"},
            train={"inputs": {"model": "linear"}},
            promote={"when": "always", "approval": True},
            monitor={"labels": "labels.csv"},
        )

    def round(self):
        first, self.rounds = self.rounds * ROWS, self.rounds + 1
        numbers = range(first, first + ROWS)
        days = [str(pd.Timestamp(2020, 1, 1).date() + pd.Timedelta(days=n // 10)) for n in numbers]
        rows = customers(ROWS, self.rounds).assign(id=[f"o{n}" for n in numbers], at=days)
        execute(self.database, "insert into orders values (%s, %s, %s, %s, %s, %s)", rows.to_numpy().tolist())
        self._command(["snapshot"] * 3 + ["refit"] * 3, "run")
        self._command(["approval"] * 3, "model", "approve")
        self._command(["release"] * 3, "model", "release", "--to", self.production.spec_file)
        rows.to_csv(self.project.folder / "labels.csv", index=False)
        self._command([], "predict", "labels.csv")
        self._command(["monitoring"] * 3, "monitor")
        self._check()

    def _command(self, phases, *words):
        """Kills it in each phase that it lives to meet, and then lets it end. Round 1 is spared."""
        for phase in [*(phases if self.rounds > 1 else ()), None]:
            began, process = time.monotonic(), forked_commands.start(self.project.folder, self.log, *words)
            if phase and self.kills.total() < self.most_kills:
                sign, seconds = IN_A_RUN.get(phase) or ("", self.seconds[words])
                while sign not in self.log.read_text() and process.is_alive():
                    time.sleep(0.01)
                process.join(self.random.uniform(0, seconds))
                process.kill()
            process.join(600)
            if process.exitcode != -signal.SIGKILL:
                break
            self.kills[phase] += 1
        assert process.exitcode == 0, self.log.read_text()
        if phase or words not in self.seconds:
            # It was not killed, so later kills come sooner.
            self.seconds[words] = 0.8 * (time.monotonic() - began)

    def _check(self):
        jobs, rounds = self.project.jobs(), self.rounds
        assert all(job.status == "completed" and job.name.endswith("-1") for job in jobs), jobs
        expected = {
            "train": rounds,
            "refit": rounds,
            "monitor": rounds,
            "check": rounds - 1,
            "score": 3 * rounds - 1,
        }
        assert Counter(job.step for job in jobs) == Counter(expected)
        for place in (self.project, self.production):
            versions = place.versions()
            assert [each.lineage.data.rows for each in versions] == [ROWS * (n + 1) for n in range(rounds)]
            assert (place.workspace.models.fetch(versions[-1]) / "model.pkl").is_file()
        eventually(lambda: not self._processes(), 30, pause=0.2)

    def _processes(self):
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                found += [process] * process.cwd().startswith(str(self.project.folder))
        return found


@pytest.mark.soak
@pytest.mark.timeout(4 * 3600)
def test_150_kills_on_each_workspace(
    anywhere, warehouse, prefect_server, warm_jobs, tmp_path, monkeypatch, capsys
):
    for name, value in server_variables().items():
        monkeypatch.setenv(name, value)
    production = Project(tmp_path / "production", anywhere.kind, "churn-live")
    owner = Owner(anywhere, production, warehouse, 150)
    while owner.kills.total() < owner.most_kills:
        owner.round()
    with capsys.disabled():
        print(f"\n{anywhere.kind}: {owner.rounds} rounds, {dict(owner.kills)}", file=sys.stderr)
    assert set(owner.kills) == set(PHASES)
    if anywhere.kind == "local":
        collect(anywhere.workspace, dry_run=False)
        assert not list(anywhere.home.glob("staging/*"))
