"""The authorization function of MLflow's basic-auth app. It runs in MLflow's server."""

import os

from werkzeug.datastructures import Authorization
from werkzeug.wrappers import Response

from retrainer.deployments.servers.guards import ASK, CHALLENGE, proves

SECRET_VARIABLE, ADMIN = "RETRAINER_SERVICE_SECRET", "retrainer"


def authenticate() -> Authorization | Response:
    """MLflow's own function refuses a short password, which a user's Prefect secret may have."""
    from flask import make_response, request

    if proves(request.headers.get("Authorization", ""), os.environ[SECRET_VARIABLE]):
        return Authorization("basic", {"username": ADMIN})
    return make_response(ASK, 401, CHALLENGE)
