"""The Prefect server that PREFECT_API_URL names."""

from urllib.parse import urlsplit

import httpx
from prefect import get_client
from prefect.settings import get_current_settings

from retrainer.core.errors import RetrainerError
from retrainer.core.records import ModelVersion
from retrainer.core.spec import Spec


def check_server(remedy: str) -> None:
    with get_client(sync_client=True) as client:
        if error := client.api_healthcheck():
            raise RetrainerError(
                f"The Prefect server at {_host()} does not answer ({type(error).__name__}).", remedy
            )


def describe_server() -> str:
    """Raises RetrainerError unless a run could use it."""
    if not get_current_settings().api.url:
        return "no server is configured, so `run` and `serve` start their own"
    check_server("Start it, or unset PREFECT_API_URL to use a temporary one.")
    with get_client(sync_client=True) as client:
        try:
            # Its health is public, so only this shows whether the password is right.
            client.read_flows(limit=1)
        except httpx.HTTPStatusError as error:
            raise RetrainerError(
                f"The Prefect server at {_host()} answers {error.response.status_code}.",
                "Check PREFECT_API_URL, and PREFECT_API_KEY or PREFECT_API_AUTH_STRING.",
            ) from None
    return f"the server at {_host()} answers"


def tell_of_manual_change(spec: Spec, champion: ModelVersion) -> None:
    """Does nothing if no server is configured."""
    if not get_current_settings().api.url:
        return
    from retrainer.tasks.runtime.artifacts import publish_manual_change

    try:
        with get_client(sync_client=True) as client:
            publish_manual_change(client, spec, champion)
    except httpx.HTTPError as error:
        raise RetrainerError(f"The Prefect server at {_host()} failed ({type(error).__name__}).") from None


def _host() -> str:
    return urlsplit(get_current_settings().api.url or "").netloc.rpartition("@")[2]
