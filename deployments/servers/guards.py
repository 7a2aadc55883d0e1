"""Who may reach the servers that `serve` starts."""

import base64
import hmac
import os
import re

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

SECRET_VARIABLE, MLFLOW_ADMIN = "RETRAINER_SERVICE_SECRET", "retrainer"
_ASK = "Paste what `retrainer secret` prints as the password. The user name may stay empty."
_CHALLENGE = {"WWW-Authenticate": 'Basic realm="retrainer", charset="UTF-8"'}


def for_this_machine(app: ASGIApp) -> ASGIApp:
    """Prefect answers any origin, so any page open in a browser here could start runs and read blocks."""

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan":
            headers = Headers(scope=scope)
            host = headers.get("host", "")
            local = re.fullmatch(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", host)
            if not local or headers.get("origin", f"http://{host}") != f"http://{host}":
                refusal = PlainTextResponse("This server answers only its own pages, on localhost.", 403)
                return await refusal(scope, receive, send)
        return await app(scope, receive, send)

    return guarded


def _proves(header: str, secret: str) -> bool:
    """Whether an Authorization header holds the secret: as user:password, or whole in either field."""
    try:
        given = base64.b64decode(header.removeprefix("Basic "), validate=True)
    except ValueError:
        return False
    spellings = (given, given.partition(b":")[2], given.removesuffix(b":"))
    return any(hmac.compare_digest(each, secret.encode()) for each in spellings)


def with_secret(app: ASGIApp, secret: str) -> ASGIApp:
    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        is_known = _proves(Headers(scope=scope).get("authorization", ""), secret)
        return await (app if is_known else PlainTextResponse(_ASK, 401, _CHALLENGE))(scope, receive, send)

    return guarded


def authenticate_for_mlflow() -> object:
    """Runs in MLflow's server, whose own check refuses the short password that a Prefect secret may have."""
    # Imported here because the other servers need no Flask.
    from flask import make_response, request
    from werkzeug.datastructures import Authorization

    if _proves(request.headers.get("Authorization", ""), os.environ[SECRET_VARIABLE]):
        return Authorization("basic", {"username": MLFLOW_ADMIN})
    return make_response(_ASK, 401, _CHALLENGE)
