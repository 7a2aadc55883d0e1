"""Who may reach the servers that `serve` starts."""

import base64
import hmac
import re

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send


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


def with_password(app: ASGIApp, login: str) -> ASGIApp:
    """`login` is Prefect's auth string, as in admin:secret. A browser asks for its two halves."""
    expected = b"Basic " + base64.b64encode(login.encode())

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        if hmac.compare_digest(dict(scope["headers"]).get(b"authorization", b""), expected):
            return await app(scope, receive, send)
        ask = {"WWW-Authenticate": 'Basic realm="retrainer", charset="UTF-8"'}
        return await PlainTextResponse("Give the Prefect server's user and password.", 401, ask)(
            scope, receive, send
        )

    return guarded
