"""The credential that tests log in with. No real one may look for a token."""

import os
import time
from typing import ClassVar

import jwt
from azure.core.credentials import AccessToken

URL_VARIABLE = "RETRAINER_TEST_STAND_IN"
KEY = "a key that only the stand-in trusts"


def token(seconds=3600, audience=None):
    claims = {"tid": "tenant", "issued": time.time(), "exp": int(time.time()) + seconds}
    return jwt.encode(claims | ({"aud": audience} if audience else {}), KEY)


class Credential:
    # The scopes of each token that this process has asked for.
    asked: ClassVar = []

    def get_token(self, *scopes, **options):
        self.asked.append(scopes)
        # The SDK checks the audience before it sends a pipeline or a Spark job.
        return AccessToken(token(audience=scopes[0].removesuffix("/.default")), int(time.time()) + 3600)


def make():
    """Also tells this process's SDK and MLflow plugin of the cloud, which they would else look up."""
    from azure.ai.ml import MLClient
    from azureml.mlflow._common._cloud.cloud import KNOWN_CLOUDS

    url = os.environ[URL_VARIABLE]
    endpoints = ("azure_portal", "resource_manager", "active_directory", "aml_resource_id")
    cloud = dict.fromkeys((*endpoints, "registry_discovery_endpoint"), f"{url}/") | {
        "storage_endpoint": "local"
    }
    KNOWN_CLOUDS["StandIn"] = KNOWN_CLOUDS["AzureCloud"]
    MLClient(Credential(), cloud="StandIn", cloud_metadata=cloud, enable_telemetry=False)
    return Credential()
