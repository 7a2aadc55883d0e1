"""Azurite, for blobs."""

import base64
import re
import secrets
import shutil
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

from azure.storage.blob import BlobServiceClient, generate_account_sas, generate_container_sas

# The SDK builds https://<account>.blob.<endpoint>. With the account "<host>/lab" this lands in the path.
ACCOUNT = "lab.blob.local"


def azurite_program():
    return shutil.which("azurite-blob", path=Path(sys.prefix, "azurite/node_modules/.bin")) or shutil.which(
        "azurite-blob"
    )


class Storage:
    def __init__(self, folder):
        self._key = base64.b64encode(secrets.token_bytes(32)).decode()
        flags = ["--inMemoryPersistence", "--disableTelemetry", "--skipApiVersionCheck", "--silent"]
        self._process = subprocess.Popen(
            [shutil.which("node"), azurite_program(), "--blobHost", "127.0.0.1", "--blobPort", "0", *flags],
            env={"AZURITE_ACCOUNTS": f"{ACCOUNT}:{self._key}"},
            cwd=folder,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.port = next(
            int(m[1]) for line in self._process.stdout if (m := re.search(r"listens on .*:(\d+)", line))
        )
        sas = generate_account_sas(ACCOUNT, self._key, "sco", "rwdlac", _tomorrow())
        self.service = BlobServiceClient(f"http://127.0.0.1:{self.port}/{ACCOUNT}", sas)

    def signature(self, container):
        return generate_container_sas(ACCOUNT, container, self._key, permission="racwdl", expiry=_tomorrow())

    def put(self, container, path, content):
        self.service.get_blob_client(container, path).upload_blob(content, overwrite=True)

    def names(self, container, prefix=""):
        return list(self.service.get_container_client(container).list_blob_names(name_starts_with=prefix))

    def get(self, container, path):
        return self.service.get_blob_client(container, path).download_blob().readall()

    def put_folder(self, container, prefix, folder):
        for path in folder.rglob("*"):
            if path.is_file():
                self.put(container, f"{prefix.rstrip('/')}/{path.relative_to(folder)}", path.read_bytes())

    def get_folder(self, container, prefix, folder):
        folder.mkdir(parents=True, exist_ok=True)
        prefix = f"{prefix.rstrip('/')}/".lstrip("/")
        for name in self.names(container, prefix):
            (path := folder / name.removeprefix(prefix)).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(self.get(container, name))
        return folder

    def stop(self):
        self._process.kill()
        self._process.communicate()


def _tomorrow():
    return datetime.now(UTC) + timedelta(days=1)
