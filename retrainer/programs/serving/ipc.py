"""What the local server, its clients and its workers say to each other. It imports nothing heavy."""

from __future__ import annotations

import json
import struct
from http import HTTPStatus

SCORE_ROUTE = "/score"
RELOAD_ROUTE = "/reload"
# Azure ML's header for going round the traffic rules.
DEPLOYMENT_HEADER = "azureml-model-deployment"
# What Azure's data collector calls the prediction log.
COLLECTION = "predictions"
# To a worker: the lengths of a content type and a body. From one: a status, and the length of a body.
HEADER = struct.Struct("<II")


def error_response(status: int, message: str) -> bytes:
    """In the shape of MLflow's errors."""
    return json.dumps({"error_code": HTTPStatus(status).name, "message": message}).encode()
