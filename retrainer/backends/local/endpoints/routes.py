"""A local online endpoint's routes. It checks each request, and passes it to a deployment by the traffic."""

import asyncio
import hmac
import random
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from retrainer.backends.local.endpoints.pools import Pool
from retrainer.backends.local.endpoints.state import EndpointFolder
from retrainer.programs.serving.ipc import DEPLOYMENT_HEADER, RELOAD_ROUTE, SCORE_ROUTE, error_response

_JSON = "application/json"


class Routes:
    def __init__(self, folder: EndpointFolder) -> None:
        self._folder, self._state = folder, folder.state()
        self._key = folder.key_file.read_bytes().strip()
        self._pools: dict[str, Pool] = {}
        self._changing = asyncio.Lock()

    def app(self) -> Starlette:
        routes = [Route(path, self._score, methods=["POST"]) for path in (SCORE_ROUTE, "/invocations")]
        routes += [Route(path, self._health) for path in ("/ping", "/health")]
        routes.append(Route(RELOAD_ROUTE, self._reload, methods=["POST"]))
        return Starlette(routes=routes, exception_handlers={HTTPException: _refused}, lifespan=self._living)

    @asynccontextmanager
    async def _living(self, _: Starlette) -> AsyncIterator[None]:
        await self._match_state()
        yield
        await asyncio.gather(*(pool.close() for pool in self._pools.values()))

    async def _match_state(self) -> None:
        """Traffic moves only after what is new has loaded, and before what is old is closed."""
        async with self._changing:
            state, before = self._folder.state(), self._pools
            self._key = self._folder.key_file.read_bytes().strip() or self._key
            pools = {
                name: before.get(name) or Pool(self._folder, name, held)
                for name, held in state.deployments.items()
            }
            await asyncio.gather(*(pool.start() for pool in pools.values() if not pool.ready))
            self._state, self._pools = state, pools
            await asyncio.gather(*(pool.close() for name, pool in before.items() if name not in pools))

    async def _reload(self, request: Request) -> Response:
        # The key may have been replaced.
        self._check_key(request, self._folder.key_file.read_bytes().strip())
        await self._match_state()
        return JSONResponse({"ready": [name for name, pool in self._pools.items() if pool.ready]})

    async def _health(self, _: Request) -> Response:
        traffic = self._state.traffic
        if not (traffic and all(self._pools[name].ready for name in traffic)):
            raise HTTPException(503, "No model is being served.")
        return JSONResponse({})

    async def _score(self, request: Request) -> Response:
        self._check_key(request, self._key)
        body = await self._body(request)
        # Nothing is awaited between choosing a pool and asking it, so it cannot be closed in between.
        name = request.headers.get(DEPLOYMENT_HEADER) or self._by_traffic()
        if name not in self._pools:
            raise HTTPException(404, f"There is no deployment {name[:40]!r}.")
        status, content = await self._pools[name].ask(request.headers.get("content-type", "").encode(), body)
        return Response(content, status, {DEPLOYMENT_HEADER: name}, _JSON)

    def _by_traffic(self) -> str:
        if not (traffic := self._state.traffic):
            raise HTTPException(503, "No model is being served.")
        return random.choices(list(traffic), list(traffic.values()))[0]

    @staticmethod
    def _check_key(request: Request, key: bytes) -> None:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if not (key and scheme.lower() == "bearer" and hmac.compare_digest(given.strip().encode(), key)):
            message = "The key is missing or wrong. Send it as `Authorization: Bearer KEY`."
            raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})

    async def _body(self, request: Request) -> bytes:
        limit, body = self._state.max_body_mb, bytearray()
        try:
            async for chunk in request.stream():
                body += chunk
                if len(body) > limit * 1_000_000:
                    raise HTTPException(413, f"The body is over the limit of {limit} MB. Send fewer rows.")
        except ClientDisconnect:
            raise HTTPException(400, "The body was cut short.") from None
        return bytes(body)


async def _refused(_: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    return Response(error_response(error.status_code, error.detail), error.status_code, error.headers, _JSON)
