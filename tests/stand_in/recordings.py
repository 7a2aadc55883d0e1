"""Exchanges recorded from the real service, which a workspace can give in place of its own replies.

They are from the tests of Microsoft's azure-sdk-for-python (MIT), under RETRAINER_TEST_DATA.
"""

import json
import re
from urllib.parse import urlsplit

from tests.stand_in.web import Reply

_HOSTS = r"https://(management\.azure\.com|[\w-]+\.api\.azureml(-test)?\.ms)"
_SUBSCRIPTION = "/subscriptions/00000000-0000-0000-0000-000000000"
_WORKSPACE = (
    f"{_SUBSCRIPTION}/resourceGroups/00000/providers/Microsoft.MachineLearningServices/workspaces/00000"
)


def exchanges(folder, name):
    return json.loads((folder / f"{name}.json").read_bytes())


def replay(workspace, recorded, *, storage=True):
    """Each request gets the next reply that was recorded for its path, and at the end the last one again.

    A test that reads or writes blobs must leave out `storage`, since the recorded datastores are elsewhere.
    """
    recorded = [each for each in recorded if storage or "/datastores" not in each["url"]]
    text = re.sub(_HOSTS, workspace.url, json.dumps(recorded)).replace(_WORKSPACE, workspace.id)
    for each in json.loads(text.replace(_SUBSCRIPTION, workspace.subscription)):
        # Any other address must never be called, so no reply may lead to one.
        if each["url"].startswith(workspace.url) and "discovery" not in json.dumps(each):
            headers = each["headers"] | {"retry-after-ms": "1"}
            reply = Reply(each["reply"] or b"", each["status"], headers)
            workspace.recorded.setdefault((each["method"], urlsplit(each["url"]).path), []).append(reply)
