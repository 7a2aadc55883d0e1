"""The data collector beside an online deployment. Microsoft's own client sends to it."""

import json
import threading
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer


class Collector(HTTPServer):
    """Stores each event as a line, in the place and the shape that Microsoft's docs give."""

    def __init__(self, workspace, endpoint, deployment, collections):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.workspace, self.collections, self.lines = workspace, collections, {}
        self.folder = f"modelDataCollector/{endpoint}/{deployment}"
        self.variables = {"AZUREML_MDC_ENABLED": "true", "AZUREML_MDC_PORT": str(self.server_port)}
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def keep(self, kind, data):
        name, now = kind.removeprefix("azureml.inference."), datetime.now(UTC)
        if self.collections.get(name, {}).get("dataCollectionMode", "").lower() == "enabled":
            event = {"specversion": "1.0", "type": kind, "time": f"{now:%FT%TZ}", "data": data}
            path = f"{self.folder}/{name}/{now:%Y/%m/%d/%H}/instance.jsonl"
            self.lines[path] = self.lines.get(path, b"") + json.dumps(event).encode() + b"\n"
            self.workspace.storage.put(self.workspace.container("workspaceblobstore"), path, self.lines[path])

    def stop(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.keep(
            self.headers["ce-type"], json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        )
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass
