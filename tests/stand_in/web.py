"""Routes, requests and replies."""

import json
import re
from dataclasses import dataclass, field
from urllib.parse import urlencode

WORKSPACE = (
    r"/subscriptions/[^/]+/resourceGroups/[^/]+/providers/Microsoft.MachineLearningServices/workspaces/[^/]+"
)
REGION = "/subscriptions/[^/]+/providers/Microsoft.MachineLearningServices/locations/[^/]+"
PAGE = 2
ROUTES = []


@dataclass
class Request:
    method: str
    path: str
    query: dict
    body: object
    headers: object = None


@dataclass
class Reply:
    body: object = None
    status: int = 200
    headers: dict = field(default_factory=dict)

    @property
    def content(self):
        return self.body if isinstance(self.body, bytes) else json.dumps(self.body or {}).encode()


class RefusalError(Exception):
    """An error of ARM's front door or of storage, whose code says what is wrong."""

    def __init__(self, status, code, message="", **headers):
        # In the shapes of both ARM and MLflow.
        mlflow = {400: "INVALID_PARAMETER_VALUE", 401: "UNAUTHENTICATED", 403: "PERMISSION_DENIED"}
        body = {"error": {"code": code, "message": message or code}}
        if status in mlflow:
            body |= {"error_code": mlflow[status], "message": message or code}
        self.reply = Reply(body, status, {"x-ms-error-code": code, **headers})


class UserError(RefusalError):
    """An error of Azure ML itself, which always has the same code, and nests the real one."""

    def __init__(self, status, code, message):
        super().__init__(status, "UserError", message)
        inner = {"type": "InnerError", "info": {"value": {"code": code, "innerError": None}}}
        self.reply.body["error"] |= {"details": [], "additionalInfo": [inner]}


def route(method, pattern, *, writes=None):
    """The handler gets the workspace, the request and the pattern's groups. `{}` matches one name."""
    compiled = re.compile(pattern.replace("WS", WORKSPACE).replace("{}", "([^/]+)"), re.IGNORECASE)

    def register(handler):
        ROUTES.append((method, compiled, handler, method != "GET" if writes is None else writes))
        return handler

    return register


def found(collection, key):
    if key not in collection:
        raise UserError(404, "NotFound", f"{key} was not found.")
    return collection[key]


def paged(workspace, request, items):
    start = int(request.query.get("$skip", 0))
    end = start + min(PAGE, int(request.query.get("$top", PAGE)))
    more = f"{workspace.url}{request.path}?{urlencode(request.query | {'$skip': end})}"
    return {"value": items[start:end], "nextLink": more if end < len(items) else None}
