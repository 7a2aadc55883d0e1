"""Where a model's pages are in a browser. `serve` records its addresses, which outlast a restart."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from retrainer.core.records import Record
from retrainer.core.result import RunResult
from retrainer.core.system.atomic_files import write_atomically
from retrainer.core.system.state_dir import service_folder

HISTORY_FILE = "history.html"


def reports_folder(home: Path, name: str) -> Path:
    return home / "reports" / name


class Addresses(Record):
    """Each is empty if `serve` has never had such a server."""

    format: int = 1
    pages: str = ""
    mlflow: str = ""

    def save(self, home: Path, name: str) -> None:
        write_atomically(_file(home, name), self.model_dump_json())


@dataclass(frozen=True)
class Links:
    """Each address is empty where there is no such page. `studio` is that of any job in Azure ML Studio."""

    name: str
    served: Addresses
    studio: str = ""

    @property
    def history(self) -> str:
        return self.served.pages and f"{self.served.pages}/{self.name}/{HISTORY_FILE}"

    def report(self, file: Path) -> str:
        return self.served.pages and f"{self.served.pages}/{self.name}/{file.parent.name}/{file.name}"

    def version(self, number: int) -> str:
        root, is_a_run, rest = self.studio.partition("/runs/")
        if is_a_run and root.startswith("https://"):
            return f"{root}/model/{self.name}:{number}/details?{rest.partition('?')[2]}"
        return self.served.mlflow and f"{self.served.mlflow}/#/models/{self.name}/versions/{number}"


def links_of(home: Path, name: str, result: RunResult | None) -> Links:
    try:
        served = Addresses.model_validate_json(_file(home, name).read_bytes())
    except (FileNotFoundError, ValidationError):
        served = Addresses()
    return Links(name, served, next((job.url for job in (result.jobs if result else ()) if job.url), ""))


def _file(home: Path, name: str) -> Path:
    return service_folder(home) / f"{name}.addresses.json"
