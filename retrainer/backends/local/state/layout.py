"""Every path of the local state."""

import re
import shutil
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from retrainer.core.errors import UsageError, disk_full
from retrainer.core.records import Asset
from retrainer.core.workspace.state_folder import check_unclaimed, claim_home
from retrainer.core.workspace.store import Key
from retrainer.programs.common.files import ANSWERS_FOLDER, HOLDOUT_FILE, REFIT_FILE, SCHEMA_FILE, TRAIN_FILE

# Below this, SQLite's errors stop naming the cause.
MIN_FREE_BYTES = 16 << 20

_JOB_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,240}")
_DATASET_FILES = {"train": TRAIN_FILE, "holdout": HOLDOUT_FILE, "refit": REFIT_FILE, "schema": SCHEMA_FILE}


class Layout:
    """A state folder's paths. `withheld_env` names the variables that processes started in it do not get."""

    def __init__(self, home: Path, withheld_env: Collection[str] = ()) -> None:
        self.home, self.withheld_env = home, withheld_env
        self.data = home / "data"
        self.datasets = home / "datasets"
        self.packed = home / "packed"
        self.code = home / "code"
        self.inferences = home / "inferred-requirements"
        self.environments = home / "environments"
        self.jobs = home / "jobs"
        self.checkpoints = home / "checkpoints"
        self.models = home / "models"
        self.endpoints = home / "endpoints"
        self.staging = home / "staging"
        self.artifacts = home / "artifacts"
        self.database = home / "mlflow.db"

    def lock(self, name: str) -> Path:
        return self.home / "locks" / f"{name}.lock"

    def checksums_of(self, folder: Path) -> Path:
        """Apart from the folder, which is handed to jobs and users as it is."""
        return self.home / "checksums" / folder.relative_to(self.home)

    def aside(self, path: Path) -> Path:
        """A new place for something that is damaged. It may be a person's edit, so gc leaves it there."""
        (folder := self.home / "damaged").mkdir(exist_ok=True)
        return folder / f"{uuid.uuid4().hex[:8]}-{path.name}"

    def stored(self, key: Key) -> Path:
        return self.home / key.area / key.owner / key.path

    def job(self, name: str) -> Path | None:
        """A job's or a trial's folder. None for text that cannot be such a name."""
        if not _JOB_NAME.fullmatch(name):
            return None
        sweep, _, number = name.rpartition("_")
        # A job file may give its job a name that looks like a trial's.
        is_trial = sweep and number.isdecimal() and not (self.jobs / name).exists()
        return self.jobs / sweep / "trials" / number if is_trial else self.jobs / name

    def asset(self, asset: Asset) -> Path:
        if asset.kind in ("file", "folder"):
            # An id that is a whole path names a file that is read where it is.
            return self.data / asset.id
        if asset.kind in ("output", "artifacts"):
            # Of a pipeline's step: its job or best trial, then the path among that one's outputs.
            name, _, path = asset.id.partition("/")
            return (self.job(name) or self.jobs) / "outputs" / path
        if asset.kind == "images":
            return self.stored(Key("images", asset.id))
        if asset.kind == "answers":
            return (self.job(asset.id) or self.jobs) / "outputs" / "files" / ANSWERS_FOLDER
        if asset.kind != "model":
            return self.datasets / asset.id / _DATASET_FILES[asset.kind]
        registered, job = self.models / asset.id, self.job(asset.id)
        return registered if job is None or registered.exists() else job / "outputs" / "model"

    @contextmanager
    def staged(self) -> Iterator[Path]:
        """A folder on the same file system as its destination. Removed at the end unless it was moved."""
        folder = self.staging / uuid.uuid4().hex
        folder.mkdir(parents=True)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def check(self) -> None:
        """Raises UsageError for a folder that cannot be a state folder."""
        if "?" in str(self.home) or re.search("%[0-9A-Fa-f]{2}", str(self.home)):
            raise UsageError(
                f"MLflow cannot keep a database at {self.home}, since the path holds ? or a % escape.",
                "Set RETRAINER_HOME to another folder.",
            )
        check_unclaimed(self.home)

    def create(self) -> None:
        self.check()
        self.home.mkdir(parents=True, exist_ok=True)
        if self.is_full():
            raise disk_full(self.home)
        claim_home(self.home)

    def is_full(self) -> bool:
        return shutil.disk_usage(self.home).free < MIN_FREE_BYTES
