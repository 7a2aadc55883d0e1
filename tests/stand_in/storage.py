"""Azurite, for blobs and queues."""

import base64
import hashlib
import re
import secrets
import shutil
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

from azure.storage import queue
from azure.storage.blob import BlobServiceClient, generate_account_sas, generate_container_sas

# The SDK builds https://<account>.blob.<endpoint>. With the account "<host>/lab" this lands in the path.
ACCOUNT = "lab.blob.local"
QUEUE_ACCOUNT = "labqueues"


def azurite_program(service="blob"):
    name = f"azurite-{service}"
    return shutil.which(name, path=Path(sys.prefix, "azurite/node_modules/.bin")) or shutil.which(name)


class _Azurite:
    def __init__(self, service, account, folder):
        self._key = base64.b64encode(secrets.token_bytes(32)).decode()
        flags = ["--inMemoryPersistence", "--disableTelemetry", "--skipApiVersionCheck", "--silent"]
        flags += [f"--{service}Host", "127.0.0.1", f"--{service}Port", "0"]
        self._process = subprocess.Popen(
            [shutil.which("node"), azurite_program(service), *flags],
            env={"AZURITE_ACCOUNTS": f"{account}:{self._key}"},
            cwd=folder,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.port = next(
            int(m[1]) for line in self._process.stdout if (m := re.search(r"listens on .*:(\d+)", line))
        )

    def stop(self):
        self._process.kill()
        self._process.communicate()


class Queues(_Azurite):
    def __init__(self, folder):
        super().__init__("queue", QUEUE_ACCOUNT, folder)
        self.signature = queue.generate_account_sas(QUEUE_ACCOUNT, self._key, "sco", "rwdlacup", _tomorrow())
        endpoint = f"http://127.0.0.1:{self.port}/{QUEUE_ACCOUNT}"
        self.connection_string = (
            f"AccountName={QUEUE_ACCOUNT};AccountKey={self._key};QueueEndpoint={endpoint}"
        )
        self.service = queue.QueueServiceClient(endpoint, self.signature)


class Storage(_Azurite):
    def __init__(self, folder):
        super().__init__("blob", ACCOUNT, folder)
        self.account_signature = generate_account_sas(ACCOUNT, self._key, "sco", "rwdlac", _tomorrow())
        self.service = BlobServiceClient(f"http://127.0.0.1:{self.port}/{ACCOUNT}", self.account_signature)
        # By MD5, since most jobs fetch the same hundred files of code.
        self._fetched, self._written = {}, {}

    def signature(self, container):
        return generate_container_sas(ACCOUNT, container, self._key, permission="racwdl", expiry=_tomorrow())

    def put(self, container, path, content):
        self.service.get_blob_client(container, path).upload_blob(content, overwrite=True)

    def names(self, container, prefix=""):
        return list(self.service.get_container_client(container).list_blob_names(name_starts_with=prefix))

    def get(self, container, path):
        return self.service.get_blob_client(container, path).download_blob().readall()

    def put_folder(self, container, prefix, folder):
        """What `get_folder` fetched and nothing has touched is not written again, as under a mount."""
        for path in folder.rglob("*"):
            if path.is_file() and self._written.get(path) != path.stat().st_ctime_ns:
                self.put(container, f"{prefix.rstrip('/')}/{path.relative_to(folder)}", path.read_bytes())

    def get_folder(self, container, prefix, folder):
        folder.mkdir(parents=True, exist_ok=True)
        prefix = f"{prefix.rstrip('/')}/".lstrip("/")
        for blob in self.service.get_container_client(container).list_blobs(prefix):
            (path := folder / blob.name.removeprefix(prefix)).parent.mkdir(parents=True, exist_ok=True)
            digest = bytes(blob.content_settings.content_md5 or b"")
            content = self._fetched.get(digest) or self.get(container, blob.name)
            self._fetched[hashlib.md5(content).digest()] = content
            path.write_bytes(content)
            self._written[path] = path.stat().st_ctime_ns
        return folder


def _tomorrow():
    return datetime.now(UTC) + timedelta(days=1)
