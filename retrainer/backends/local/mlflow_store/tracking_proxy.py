"""MLflow's REST API on loopback, for the life of one supervisor.

A job's environment may hold any MLflow. Given the database, an older one would refuse it and a newer
one would migrate it. Through here, the runs that a script starts also become the job's one run.
"""

import hmac
import io
import json
import logging
import os
import secrets
import socket
import threading
from collections.abc import Iterable
from typing import Any
from urllib.parse import urlencode

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from werkzeug.serving import make_server
from werkzeug.wrappers import Request, Response

from retrainer.backends.local.mlflow_store import mlflow_private
from retrainer.backends.local.mlflow_store.database import uri_of
from retrainer.backends.local.state.layout import Layout
from retrainer.core.base.loopback import HOST, listen, url_of
from retrainer.core.base.processes import fork

_API = "/api/2.0/mlflow"


class TrackingServer:
    """In a process of its own, since a supervisor with threads could not fork."""

    def __init__(self, layout: Layout, client: MlflowClient) -> None:
        self._client, self._secret = client, secrets.token_bytes()
        with listen() as listener:
            self.uri = url_of(listener)
            # However the supervisor ends, the kernel closes its end of this.
            tether, self._tether = os.pipe()
            self.pid = fork(lambda: self._serve(layout, listener, tether), [listener.fileno(), tether])
            os.close(tether)

    def has_ended(self) -> bool:
        if self.pid and os.waitpid(self.pid, os.WNOHANG)[0]:
            self.pid = 0
        return not self.pid

    def token_for(self, run_id: str, *, registers: bool) -> str:
        """Keeps the machine's other users out, and tells the server whose request it is."""
        claim = f"{run_id}.{int(registers)}"
        return f"{claim}.{hmac.new(self._secret, claim.encode(), 'sha256').hexdigest()}"

    def _serve(self, layout: Layout, listener: socket.socket, tether: int) -> None:
        self._app = mlflow_private.tracking_app(uri_of(layout.database), layout.artifacts.as_uri())
        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        server = make_server(HOST, 0, self._handle, threaded=True, fd=listener.fileno())
        threading.Thread(target=server.serve_forever, daemon=True).start()
        os.read(tether, 1)

    def _handle(self, environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        request = Request(environ)
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        run_id, registers = token.partition(".")[0], ".1." in token
        if not hmac.compare_digest(token.encode(), self.token_for(run_id, registers=registers).encode()):
            return _error(401, "UNAUTHENTICATED", "This server is for one job.")(environ, start_response)
        if request.path == f"{_API}/model-versions/create":
            body = request.get_data()
            # The latest version is the champion, so a script that registers would get round the gate.
            if not registers or self._is_gated(json.loads(body).get("name")):
                message = (
                    "A job may not register a model: retrainer registers the winner. Only save or log it."
                )
                return _error(403, "PERMISSION_DENIED", message)(environ, start_response)
            environ = environ | {"wsgi.input": io.BytesIO(body)}
        if request.path == f"{_API}/experiments/get-by-name":
            experiment = self._client.get_run(run_id).info.experiment_id
            environ = _as_get(environ, "experiments/get", experiment_id=experiment)
        elif request.path == f"{_API}/runs/create":
            body = request.get_data()
            if any(tag.get("key") == "mlflow.parentRunId" for tag in json.loads(body).get("tags", ())):
                environ = environ | {"wsgi.input": io.BytesIO(body)}
            else:
                environ = _as_get(environ, "runs/get", run_id=run_id)
        return self._app(environ, start_response)

    def _is_gated(self, name: object) -> bool:
        try:
            return "champion" in self._client.get_registered_model(str(name)).aliases
        except MlflowException:
            return False


def _as_get(environ: dict[str, Any], route: str, **query: str) -> dict[str, Any]:
    """The same request, turned into a read whose reply has the same shape."""
    return environ | {
        "REQUEST_METHOD": "GET",
        "PATH_INFO": f"{_API}/{route}",
        "QUERY_STRING": urlencode(query),
        "CONTENT_LENGTH": "0",
    }


def _error(status: int, code: str, message: str) -> Response:
    return Response(json.dumps({"error_code": code, "message": message}), status, mimetype="application/json")
