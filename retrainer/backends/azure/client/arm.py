"""Calls to Azure Resource Manager for which the SDK has no method."""

from typing import Any

from azure.core import PipelineClient
from azure.core.pipeline import policies
from azure.core.rest import HttpRequest

from retrainer.backends.azure.client import sdk_private
from retrainer.backends.azure.client.session import Session


def send(session: Session, doing: str, method: str, path: str, body: object = None) -> Any:
    """`path` has its API version, and may be a whole URL. Returns the reply's JSON, if it has any."""

    def ask(_: object) -> Any:
        arm = sdk_private.resource_manager()
        chain = [
            policies.RetryPolicy(retry_total=3),
            policies.BearerTokenCredentialPolicy(session.credential, f"{arm}/.default"),
        ]
        with PipelineClient[HttpRequest, Any](arm, policies=chain) as client:
            reply = client.send_request(HttpRequest(method, client.format_url(path), json=body))
            reply.raise_for_status()
            return reply.json() if reply.content else None

    return session.call(doing, ask)


def read_all(session: Session, doing: str, path: str) -> list[dict[str, Any]]:
    """Every page of a list."""
    page = send(session, doing, "GET", path)
    return [*page["value"], *(read_all(session, doing, page["nextLink"]) if page.get("nextLink") else ())]
