"""The HTTPS front: checks tokens, injects faults, and passes storage requests on to Azurite."""

import json
import re
import socket
import ssl
import threading
import traceback
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

import jwt
import trustme

from tests.stand_in import access, assets, batch, compute, jobs, online, subscription, tracking  # noqa: F401
from tests.stand_in.credential import KEY
from tests.stand_in.storage import ACCOUNT, QUEUE_ACCOUNT, Queues, Storage
from tests.stand_in.web import ROUTES, RefusalError, Reply, Request
from tests.stand_in.workspace import Workspace


class StandIn(ThreadingHTTPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder, self.url = folder, f"https://127.0.0.1:{self.server_port}"
        self.storage, self.workspaces = Storage(folder), []
        authority, self.certificate = trustme.CA(), folder / "authority.pem"
        authority.cert_pem.write_to_path(self.certificate)
        self.tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert("127.0.0.1").configure_cert(self.tls)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    @cached_property
    def queues(self):
        return Queues(self.folder)

    def get_request(self):
        connection, address = super().get_request()
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return self.tls.wrap_socket(connection, server_side=True, do_handshake_on_connect=False), address

    def handle_error(self, request, address):
        """A client that was killed."""

    def new_workspace(self):
        self.workspaces.append(Workspace(self, f"ws{len(self.workspaces):04}"))
        return self.workspaces[-1]

    def stop(self):
        self.shutdown()
        self.storage.stop()
        if "queues" in vars(self):
            self.queues.stop()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def serve(self):
        url, raw = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = re.sub("/+", "/", unquote(url.path))
        named = re.search(r"ws(\d{4})", path)
        workspace = self.server.workspaces[int(named[1]) if named else -1]
        request = Request(self.command, path, dict(parse_qsl(url.query)), raw, self.headers)
        try:
            kind, writes, act = self._action(workspace, request)
            fault = workspace.note(kind, request, writes=writes)
            if fault == "drop":
                return self._hang_up()
            if isinstance(fault, RefusalError):
                raise fault
            reply = act()
            if fault == "lose_reply":
                return self._hang_up()
        except RefusalError as refusal:
            reply = refusal.reply
        except Exception:
            workspace.bugs.append(traceback.format_exc())
            reply = RefusalError(418, "StandInBug").reply
        reply = reply if isinstance(reply, Reply) else Reply(reply)
        if not isinstance(reply.body, bytes):
            workspace.replies.append((request, replace(reply, body=json.loads(reply.content))))
        self.send_response(reply.status)
        for name, value in (
            {"content-type": "application/json", "content-length": len(reply.content)} | reply.headers
        ).items():
            self.send_header(name, value)
        self.end_headers()
        return self.wfile.write(b"" if self.command == "HEAD" else reply.content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = serve

    def _action(self, workspace, request):
        """What kind of request this is, whether it writes, and a function that carries it out."""
        if replies := workspace.recorded.get((request.method, request.path)):
            return "recorded", request.method != "GET", lambda: replies.pop(0) if replies[1:] else replies[0]
        if request.path.startswith(f"/{ACCOUNT}/"):
            writes = request.method in ("PUT", "DELETE")
            return workspace.blob_kind(request), writes, lambda: self._blob(workspace, request, writes)
        if request.path.startswith(f"/{QUEUE_ACCOUNT}/"):
            return "queue", False, lambda: self._queue(workspace, request)
        for method, pattern, handler, writes in ROUTES:
            if method == request.method and (match := pattern.fullmatch(request.path)):
                if handler.__name__ != "score_online":
                    request.body = json.loads(request.body or "{}")

                def act(handler=handler, match=match, writes=writes):
                    if handler.__name__ not in ("discover", "score_online"):
                        self._authorise(workspace)
                        access.admit(workspace, handler.__name__, writes=writes)
                    with workspace.lock:
                        return handler(workspace, request, *match.groups())

                # Named apart, so that a fault meets each asset and each step's job.
                step = method == "PUT" and re.search(r"-(data|prepare|train|sweep|score)\b", request.path)
                return handler.__name__ + (f" {step[1]}" if step else ""), writes, act
        raise LookupError(f"no route for {request.method} {request.path}")

    def _authorise(self, workspace):
        try:
            given = self.headers.get("Authorization", "").removeprefix("Bearer ")
            claims = jwt.decode(given, KEY, ["HS256"], options={"verify_aud": False})
        except jwt.PyJWTError:
            raise RefusalError(401, "InvalidAuthenticationToken") from None
        if claims["issued"] < workspace.tokens_from:
            raise RefusalError(401, "ExpiredAuthenticationToken", "The access token has expired.")

    def _blob(self, workspace, request, writes):
        path, storage = self.path, self.server.storage
        if self.headers.get("Authorization", "").startswith("Bearer "):
            self._authorise(workspace)
            access.admit_to_blobs(workspace, writes=writes)
            del self.headers["Authorization"]
            path += f"{'&' if '?' in path else '?'}{storage.account_signature}"
        return self._pass_on(storage.port, path, request)

    def _queue(self, workspace, request):
        """Azurite cannot check our tokens, so a good one is exchanged for a signature."""
        self._authorise(workspace)
        del self.headers["Authorization"]
        queues = self.server.queues
        return self._pass_on(queues.port, f"{self.path}&{queues.signature}", request)

    def _pass_on(self, port, path, request):
        with closing(HTTPConnection("127.0.0.1", port)) as azurite:
            azurite.request(self.command, path, request.body, dict(self.headers))
            reply = azurite.getresponse()
            hop = ("connection", "keep-alive", "transfer-encoding", "date", "server")
            return Reply(
                reply.read(),
                reply.status,
                {k.lower(): v for k, v in reply.getheaders() if k.lower() not in hop},
            )

    def _hang_up(self):
        self.close_connection = True
        self.connection.shutdown(socket.SHUT_RDWR)

    def log_message(self, *_):
        pass
