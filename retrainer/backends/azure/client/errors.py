"""Sorts the errors of Azure's libraries into those worth another try and those that need a person."""

import re
from collections.abc import Iterable

from azure.ai.ml.exceptions import MlException, ValidationErrorType, ValidationException
from azure.core import exceptions as azure
from marshmallow import ValidationError
from mlflow.exceptions import MlflowException

from retrainer.core.errors import RetrainerError, TransientError, UsageError, causes

QUOTA_REMEDY = "Ask for more quota in Azure ML Studio, or choose a smaller size, fewer nodes or another tier."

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
    status, code = _status(failed)
    broken = status is None and any(isinstance(link, _BROKEN_CONNECTIONS) for link in links)
    if (
        broken
        or isinstance(failed, azure.IncompleteReadError)
        or status in _TRANSIENT_STATUSES
        or code in _RACES
    ):
        return TransientError(f"Azure failed to {doing}: {detail}", "Run this again. Jobs that exist go on.")
    if status == 401 or (status is None and isinstance(failed, azure.ClientAuthenticationError)):
        return (TokenRefusedError if status else RetrainerError)(
            f"The login to Azure failed: {detail}",
            "Run `az login`, or check the identity that azure.credential names. "
            "Jobs that exist go on, and the next run attaches to them.",
        )
    if "quota" in f"{code} {detail}".lower() and status not in (403, 404, None):
        return RetrainerError(f"Azure has too little quota to {doing}: {detail}", QUOTA_REMEDY)
    if status == 403:
        return ForbiddenError(
            f"This identity may not {doing}: {detail}",
            "It needs AzureML Data Scientist on the workspace, AzureML Compute Operator to create or start "
            "compute, and Storage Blob Data Contributor if the storage takes no keys. Check firewalls too.",
        )
    if status == 404 or any(map(_names_nothing, links)):
        return NotFoundError(f"Azure could not {doing}: {detail}", "Check the name.")
    if status is not None and status < 400 and code != "Conflict":
        # A long-running operation fails in a reply of status 200.
        return RetrainerError(f"Azure failed to {doing}: {detail}", "See the workspace in Azure ML Studio.")
    if status is not None or any(isinstance(link, MlException | ValidationError) for link in links):
        refused = ConflictError if code == "Conflict" else UsageError
        return refused(f"Azure refused to {doing}: {detail}", "Correct the spec, and run this again.")
    if isinstance(error, azure.AzureError):
        return RetrainerError(f"Azure failed to {doing}: {detail}", "Run this again.")
    return None


def redacted(text: str, secrets: Iterable[str | None] = ()) -> str:
    """One line, with no signature, token or terminal colour."""
    for secret in filter(None, secrets):
        text = text.replace(secret, "***")
    text = _SECRETS.sub(r"\1***", re.sub(r"\x1b\[[0-9;]*m", "", text))
    return " ".join(text.split())[:700]


def _status(error: BaseException | None) -> tuple[int | None, str]:
    if isinstance(error, MlflowException):
        # MLflow keeps the status of a reply that is not its own JSON only in the text.
        reported = re.search(r"failed with error code (\d{3})", str(error))
        return int(reported[1]) if reported else error.get_http_status_code(), ""
    if not isinstance(error, azure.HttpResponseError):
        return None, ""
    code = getattr(error, "error_code", None) or getattr(error.error, "code", None) or ""
    return error.status_code, str(getattr(code, "value", code))


def _message(error: BaseException) -> str:
    body = getattr(error, "error", None)
    if getattr(body, "message", None):
        return f"{getattr(body, 'message', '')} ({getattr(body, 'code', '')})"
    return str(error).partition("\nRequestId:")[0] or type(error).__name__


def _names_nothing(error: BaseException) -> bool:
    return (
        isinstance(error, ValidationException) and error.error_type == ValidationErrorType.RESOURCE_NOT_FOUND
    )
