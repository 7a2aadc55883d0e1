"""Runs a scoring script for requests that come a line at a time, in hex.

Given `real`, it does so in Microsoft's inference server. That pins an OpenTelemetry and a pydantic
that Prefect cannot be installed beside, so otherwise the two names that a script imports are imitated.
"""

import json
import os
import runpy
import sys
from types import SimpleNamespace

JSON = {"Content-Type": "application/json"}


def real():
    from azureml_inference_server_http.server.create_app import create

    client = create().test_client()

    def ask(body):
        reply = client.post("/score", data=body, headers=JSON)
        return reply.status_code, reply.data

    return ask


def imitated():
    api, root = "azureml_inference_server_http.api", os.environ["AML_APP_ROOT"]
    sys.modules[f"{api}.aml_request"] = SimpleNamespace(rawhttp=lambda run: run)
    sys.modules[f"{api}.aml_response"] = SimpleNamespace(AMLResponse=lambda body, status, _: (status, body))
    sys.path.append(root)
    script = runpy.run_path(os.path.join(root, os.environ["AZUREML_ENTRY_SCRIPT"]))
    script["init"]()
    return lambda body: script["run"](SimpleNamespace(get_data=lambda: body, headers=JSON))


if __name__ == "__main__":
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    ask = real() if sys.argv[1:] else imitated()
    print("ready", file=replies, flush=True)
    for line in sys.stdin.buffer:
        status, content = ask(bytes.fromhex(line.decode()))
        print(json.dumps([status, content.decode()]), file=replies, flush=True)
