"""The Prefect server that PREFECT_API_URL names."""

from urllib.parse import urlsplit

from prefect import get_client
from prefect.settings import get_current_settings

from retrainer.core.errors import RetrainerError


def check_server(remedy: str) -> None:
    with get_client(sync_client=True) as client:
        if error := client.api_healthcheck():
            host = urlsplit(get_current_settings().api.url or "").netloc.rpartition("@")[2]
            raise RetrainerError(
                f"The Prefect server at {host} does not answer ({type(error).__name__}).", remedy
            )
