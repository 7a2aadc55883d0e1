"""Sends a notification as a Prefect event, and to the spec's blocks and webhook. A failure is a note."""

import asyncio
import contextvars
import inspect
import os
import re
import threading
import time
import uuid
from contextlib import suppress
from functools import partial
from typing import Any

import httpx
from prefect.blocks.abstract import NotificationBlock
from prefect.blocks.core import Block
from prefect.blocks.webhook import Webhook
from prefect.events import emit_event

from retrainer.core.base.events import Note, emit
from retrainer.core.base.retry import retry
from retrainer.core.errors import RetrainerError, TransientError
from retrainer.core.records import Run
from retrainer.core.registry.announcement import is_unannounced, mark_announced
from retrainer.core.report.notifications import Notification, promotion_notification, resource_of
from retrainer.core.spec import Spec
from retrainer.core.spec.sections.notify import Notify
from retrainer.core.workspace.protocols import Workspace
from retrainer.tasks.runtime.prefect_private import load_block
from retrainer.tasks.runtime.step import flow_run_url

SEND_SECONDS: float = 30
RETRY_DELAYS = (1.0, 4.0)


def send_notification(
    notification: Notification, notify: Notify, run: str | None = None, page: str | None = None
) -> None:
    """Sends it to every receiver. `run` and `page` are the id and address of its flow run."""
    identity = uuid.uuid5(uuid.NAMESPACE_URL, f"{notification.event} {notification.name} {notification.key}")
    payload = {
        "name": notification.name,
        "subject": notification.subject,
        "message": notification.message,
        **notification.facts,
    }
    payload |= {"flow_run": run, "url": page}
    with suppress(Exception):
        resource = {
            "prefect.resource.id": resource_of(notification.name),
            "prefect.resource.name": notification.name,
        }
        emit_event(notification.event, resource, payload=payload, id=identity)
    if notification.kind not in notify.events:
        return
    body = _inert("\n".join(filter(None, [notification.subject, notification.message, page])))
    document = {"event": notification.event, "id": str(identity), "text": body, **payload}
    sends = {f"the block {slug}": partial(_to_block, slug, document) for slug in notify.blocks}
    if notify.webhook:
        sends["the webhook"] = partial(_to_webhook, notify, document)
    for whom, why in _failures(sends).items():
        emit(Note(f"The notification to {whom} failed: {why}"))


def announce_champion(
    workspace: Workspace, spec: Spec, run: Run, message: str, told: Notification | None = None
) -> None:
    """Sends `promoted` if that is still owed for the champion. `told` is what the caller has just sent."""
    versions = workspace.models.versions(spec.name)
    if versions and (model := versions[-1].lineage) and is_unannounced(workspace.jobs, model):
        owed = promotion_notification(versions[-1], message)
        if told is None or told.key != owed.key:
            send_notification(owed, spec.notify, run.id, flow_run_url())
        mark_announced(workspace.jobs, model)


def _failures(sends: "dict[str, partial[None]]") -> dict[str, str]:
    """Side by side, in threads that can be left behind, so that a receiver that hangs holds up nothing."""
    failures = dict.fromkeys(sends, f"no answer within {SEND_SECONDS:g} s.")

    def attempt(whom: str) -> None:
        try:
            retry(sends[whom], RETRY_DELAYS, httpx.TransportError)
            del failures[whom]
        except Exception as error:
            # A foreign error's text may hold the URL, which is often the secret.
            failures[whom] = error.cause if isinstance(error, RetrainerError) else type(error).__name__

    threads = [
        threading.Thread(target=contextvars.copy_context().run, args=(attempt, whom), daemon=True)
        for whom in sends
    ]
    deadline = time.monotonic() + SEND_SECONDS
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(max(0, deadline - time.monotonic()))
    return dict(failures)


def _to_block(slug: str, document: dict[str, Any]) -> None:
    try:
        block = load_block(Block, slug)
    except ValueError:
        raise RetrainerError("the Prefect server has no such block.") from None
    if isinstance(block, Webhook):
        _check(asyncio.run(block.call(document)))
    elif isinstance(block, NotificationBlock):
        # Most of them would else only log a failure.
        with block.raise_on_failure():
            sent = block.notify(document["text"], _inert(document["subject"]))
            if inspect.iscoroutine(sent):
                asyncio.run(sent)
    else:
        raise RetrainerError("it is neither a notification block nor a webhook.")


def _to_webhook(notify: Notify, document: dict[str, Any]) -> None:
    url = os.environ.get(notify.variable) if notify.variable else notify.webhook
    if not url:
        raise RetrainerError(f"{notify.variable} is not set.")
    with httpx.Client(timeout=10) as client:
        _check(client.post(url, json=document))


def _check(response: httpx.Response) -> None:
    if not response.is_success:
        passing = response.is_server_error or response.status_code == 429
        raise (TransientError if passing else RetrainerError)(f"it answered {response.status_code}.")


def _inert(text: str) -> str:
    """A column's name or a cell may be in it, and chat programs take <!channel> or <url|words> for markup."""
    return re.sub(r"<(?=\S)", "< ", re.sub(r"@(?=everyone|here|channel|all)", "@ ", text))
