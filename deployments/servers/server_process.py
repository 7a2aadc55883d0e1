"""Prefect's server, on a socket that the parent has opened."""

import re
import socket
import sys

import uvicorn
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from retrainer.deployments.servers.prefect_private import server_app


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


if __name__ == "__main__":
    prefect = server_app(ephemeral=sys.argv[2] == "temporary")
    config = uvicorn.Config(for_this_machine(prefect), log_level="error", lifespan="on")
    uvicorn.Server(config).run(sockets=[socket.socket(fileno=int(sys.argv[1]))])
