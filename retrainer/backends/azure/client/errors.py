"""Sorts the errors of Azure's libraries into those worth another try and those that need a person."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from azure.ai.ml.exceptions import MlException, ValidationErrorType, ValidationException
from azure.core import exceptions as azure
from marshmallow import ValidationError
from mlflow.exceptions import MlflowException

from retrainer.core.errors import RetrainerError, TransientError, UsageError, causes

QUOTA_REMEDY = "Ask for more quota in Azure ML Studio, or choose a smaller size, fewer nodes or another tier."
PRIVATE_LINK_REMEDY = (
    "Run retrainer inside the workspace's virtual network or over its VPN, and check that DNS there "
    "gives the private addresses."
)
BLOB_ROLE = "Storage Blob Data Contributor"
ENDPOINT_PROVIDERS = ("Microsoft.Cdn", "Microsoft.PolicyInsights")

_ROLES_REMEDY = (
    "It needs AzureML Data Scientist on the workspace, AzureML Compute Operator to create or start "
    f"compute, and {BLOB_ROLE} if the storage takes no keys. `retrainer doctor` says which is missing."
)
# Storage answers 403 for three different causes.
_STORAGE_REMEDIES = {
    "AuthorizationPermissionMismatch": f"It needs {BLOB_ROLE} on the storage account.",
    "AuthorizationFailure": "The storage account's firewall or private link keeps this machine out. "
    "Allow its address, or run retrainer inside the account's virtual network.",
    "KeyBasedAuthenticationNotPermitted": "The storage account takes no keys, but the datastore holds one. "
    "Run `az ml workspace update --system-datastores-auth-mode identity`, or remove the datastore's key.",
}
_PRIVATE_LINK = re.compile(r"(?i)private link|unauthorized network location")
_TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)
# Another process is writing the same thing.
_RACES = ("BlobAlreadyExists", "InvalidBlockList", "ConditionNotMet")
_BROKEN_CONNECTIONS = (azure.ServiceRequestError, azure.ServiceResponseError, azure.IncompleteReadError)
_SECRETS = re.compile(r"(?i)(\bsig=|\bAccountKey=|\bBearer )[^\s&'\"]+")


class NotFoundError(UsageError):
    pass


class ConflictError(UsageError):
    """Azure refused because of the state that the thing is in, which may be another change under way."""


class ForbiddenError(RetrainerError):
    pass


class NotRegisteredError(RetrainerError):
    """The subscription has not been registered with a resource provider."""


class PrivateLinkError(RetrainerError):
    pass


class TokenRefusedError(RetrainerError):
    pass


def translate_error(
    error: Exception, doing: str, secrets: Iterable[str | None] = ()
) -> RetrainerError | None:
    """None for an error that is not Azure's. `doing` completes "Azure refused to ..."."""
    # The SDK wraps errors of every kind in MlException, so the class of the outermost says little.
    links = list(causes(error))
    failed = next(
        (link for link in links if isinstance(link, azure.HttpResponseError | MlflowException)), None
    )
    detail = redacted(_message(failed or error), secrets)
    status, codes = _status(failed)
    # First, since each of these statuses usually means something else.
    if status in (401, 403, 502) and _PRIVATE_LINK.search(detail):
        return PrivateLinkError(
            f"The workspace's private link keeps this machine out, so it cannot {doing}: {detail}",
            PRIVATE_LINK_REMEDY,
        )
    broken = status is None and any(isinstance(link, _BROKEN_CONNECTIONS) for link in links)
    if (
        broken
        or isinstance(failed, azure.IncompleteReadError)
        or status in _TRANSIENT_STATUSES
        or any(code in _RACES for code in codes)
    ):
        return TransientError(f"Azure failed to {doing}: {detail}", "Run this again. Jobs that exist go on.")
    if status == 401 or (status is None and isinstance(failed, azure.ClientAuthenticationError)):
        return (TokenRefusedError if status else RetrainerError)(
            f"The login to Azure failed: {detail}",
            "Run `az login`, or check the identity that azure.credential names. "
            "Jobs that exist go on, and the next run attaches to them.",
        )
    if re.search("SubscriptionNotRegistered|MissingSubscriptionRegistration", f"{codes} {detail}"):
        # For an online endpoint, Azure calls the provider [N/A].
        named = re.findall(r"namespace '(Microsoft\.\w+)'", detail, re.IGNORECASE) or ENDPOINT_PROVIDERS
        return NotRegisteredError(f"Azure could not {doing}: {detail}", registering(named))
    if "quota" in f"{codes} {detail}".lower() and status not in (403, 404, None):
        return RetrainerError(f"Azure has too little quota to {doing}: {detail}", QUOTA_REMEDY)
    if status == 403:
        remedy = next(filter(None, map(_STORAGE_REMEDIES.get, codes)), _ROLES_REMEDY)
        return ForbiddenError(f"This identity may not {doing}: {detail}", remedy)
    if status == 404 or any(map(_names_nothing, links)):
        return NotFoundError(f"Azure could not {doing}: {detail}", "Check the name.")
    if status is not None and status < 400 and "Conflict" not in codes:
        # A long-running operation fails in a reply of status 200.
        return RetrainerError(f"Azure failed to {doing}: {detail}", "See the workspace in Azure ML Studio.")
    if status is not None or any(isinstance(link, MlException | ValidationError) for link in links):
        refused = ConflictError if "Conflict" in codes else UsageError
        return refused(f"Azure refused to {doing}: {detail}", "Correct the spec, and run this again.")
    if isinstance(error, azure.AzureError):
        return RetrainerError(f"Azure failed to {doing}: {detail}", "Run this again.")
    return None


def registering(providers: Iterable[str]) -> str:
    commands = "; ".join(f"az provider register --wait --namespace {each}" for each in providers)
    return f"Have an owner of the subscription run: {commands}"


def redacted(text: str, secrets: Iterable[str | None] = ()) -> str:
    """One line, with no signature, token or terminal colour."""
    for secret in filter(None, secrets):
        text = text.replace(secret, "***")
    text = _SECRETS.sub(r"\1***", re.sub(r"\x1b\[[0-9;]*m", "", text))
    return " ".join(text.split())[:700]


def fields_named(key: str, body: object) -> Iterator[str]:
    """Each text under this key in an error's JSON, outermost first. Azure nests the real cause."""
    if isinstance(body, dict) and isinstance(body.get(key), str):
        yield body[key]
    for inner in body.values() if isinstance(body, dict) else body if isinstance(body, list) else ():
        yield from fields_named(key, inner)


def _status(error: BaseException | None) -> tuple[int | None, list[str]]:
    if isinstance(error, MlflowException):
        # MLflow keeps the status of a reply that is not its own JSON only in the text.
        reported = re.search(r"failed with error code (\d{3})", str(error))
        return int(reported[1]) if reported else error.get_http_status_code(), []
    if not isinstance(error, azure.HttpResponseError):
        return None, []
    code = getattr(error, "error_code", None) or getattr(error.error, "code", None) or ""
    codes = [str(getattr(code, "value", code))]
    # Storage answers in XML, and a stream that broke has no text.
    with suppress(ValueError, AttributeError, azure.AzureError):
        codes += fields_named("code", json.loads(error.response.text()))  # type: ignore[union-attr]
    return error.status_code, codes


def _message(error: BaseException) -> str:
    body = getattr(error, "error", None)
    if getattr(body, "message", None):
        return f"{getattr(body, 'message', '')} ({getattr(body, 'code', '')})"
    return str(error).partition("\nRequestId:")[0] or type(error).__name__


def _names_nothing(error: BaseException) -> bool:
    return (
        isinstance(error, ValidationException) and error.error_type == ValidationErrorType.RESOURCE_NOT_FOUND
    )
