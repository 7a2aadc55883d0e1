"""Empties a storage queue to which Event Grid delivers."""

import os

from azure.storage.queue import QueueClient

from retrainer.backends.azure.client.errors import ForbiddenError
from retrainer.backends.azure.client.session import Session
from retrainer.core.errors import UsageError

CONNECTION_VARIABLE = "AZURE_STORAGE_CONNECTION_STRING"
_MOST_AT_ONCE = 256


def drain(session: Session, queue: str) -> int:
    """How many messages there were. None is read: they come twice, out of order, and before a write ends."""

    def take(_: object) -> int:
        with _client(session, queue) as client:
            messages = list(client.receive_messages(messages_per_page=32, max_messages=_MOST_AT_ONCE))
            for message in messages:
                client.delete_message(message)
        return len(messages)

    try:
        return session.call(f"read the queue {queue}", take)
    except ForbiddenError as error:
        raise ForbiddenError(error.cause, "It needs Storage Queue Data Message Processor there.") from None


def _client(session: Session, queue: str) -> QueueClient:
    if "://" in queue:
        return QueueClient.from_queue_url(queue, session.credential, retry_total=0)
    try:
        return QueueClient.from_connection_string(os.environ[CONNECTION_VARIABLE], queue, retry_total=0)
    except (KeyError, ValueError):
        raise UsageError(
            f"triggers.new_data.queue is a bare name, and {CONNECTION_VARIABLE} is unset or not valid.",
            "Set it, or write the queue's URL to use the workspace's login.",
        ) from None
