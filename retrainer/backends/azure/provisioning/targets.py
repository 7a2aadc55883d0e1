"""The workspace's compute targets as they are now, and starting and stopping an instance."""

import time
from collections import Counter
from itertools import islice

from azure.ai.ml import MLClient, entities

from retrainer.backends.azure.client.session import Session
from retrainer.backends.azure.status.status_mapping import status_of
from retrainer.core.base.events import Note, emit
from retrainer.core.errors import RetrainerError, TransientError, UsageError
from retrainer.core.records import Target
from retrainer.programs.common.errors import suggest

POLL_SECONDS = 5
WAIT_SECONDS = 1800
# Azure lists jobs newest first, and cannot filter them by status.
RECENT_JOBS = 500

_UP = ("running", "jobrunning")


def find_target(session: Session, name: str) -> entities.Compute | None:
    return session.find(f"read the compute {name}", lambda client: client.compute.get(name))


def no_such_target(session: Session, name: str) -> UsageError:
    names = session.call(
        "list the compute", lambda client: [str(each.name) for each in client.compute.list()]
    )
    return UsageError(
        f"The workspace has no compute called {name!r}.",
        f"{suggest(name, names, 'targets') if names else 'It has none.'} "
        "retrainer creates only a target of type amlcompute or computeinstance.",
    )


def state_of(target: entities.Compute) -> str:
    provisioning = str(target.provisioning_state).lower()
    return (
        str(getattr(target, "state", None) or "ready").lower()
        if provisioning == "succeeded"
        else provisioning
    )


class AzureTargets:
    def __init__(self, session: Session) -> None:
        self._session = session

    def bring(self, name: str, *, up: bool) -> None:
        """By its state, not by the operation's reply: that may be lost, or a schedule may act as well."""
        verb, goal, origin = ("start", _UP, ("stopped",)) if up else ("stop", ("stopped",), _UP)
        deadline, asked = time.monotonic() + WAIT_SECONDS, False

        def send(client: MLClient) -> None:
            (client.compute.begin_start if up else client.compute.begin_stop)(name).result(WAIT_SECONDS)

        while (state := self._instance_state(name)) not in goal:
            if state.endswith(("failed", "unusable", "deleting")):
                raise RetrainerError(
                    f"Cannot {verb} {name}: its state is {state}.", "See it in Azure ML Studio."
                )
            if time.monotonic() > deadline:
                raise TransientError(
                    f"The compute instance {name} is still {state}.", "Run this again later."
                )
            if state in origin and not asked:
                if up:
                    emit(Note(f"Starting the compute instance {name}."))
                self._session.create(
                    f"{verb} {name}", send, exists=lambda: self._instance_state(name) not in origin
                )
                asked = True
            else:
                time.sleep(POLL_SECONDS)

    def _instance_state(self, name: str) -> str:
        target = find_target(self._session, name)
        if target is None:
            raise no_such_target(self._session, name)
        if str(target.type).lower() != "computeinstance":
            raise UsageError(
                f"{name} is of type {target.type}, and only a compute instance is started or stopped.",
                "A cluster scales by itself.",
            )
        return state_of(target)

    def list(self) -> list[Target]:
        session = self._session
        assert session.workspace
        targets = session.call("list the compute", lambda client: [*client.compute.list()])
        jobs = session.call("list the jobs", lambda client: [*islice(client.jobs.list(), RECENT_JOBS)])
        use = Counter((job.compute or "serverless", status_of(job.status)) for job in jobs if job)
        found = [*map(self._described, targets), Target(name="serverless", type="serverless", state="ready")]
        return [
            each.model_copy(
                update={"running_jobs": use[each.name, "running"], "queued_jobs": use[each.name, "queued"]}
            )
            for each in found
        ]

    def _described(self, target: entities.Compute) -> Target:
        name, kind, state = str(target.name), str(target.type).lower(), state_of(target)
        nodes, most = None, getattr(target, "max_instances", None)
        if kind == "computeinstance":
            nodes, most = int(state in _UP), 1
        elif kind == "amlcompute" and state == "ready":
            nodes = self._session.call(
                f"list the nodes of {name}", lambda c: len([*c.compute.list_nodes(name)])
            )
        return Target(
            name=name, type=kind, state=state, size=getattr(target, "size", None), nodes=nodes, max_nodes=most
        )
