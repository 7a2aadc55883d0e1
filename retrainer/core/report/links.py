"""Where a model's pages are in a browser. `serve` records its addresses, which outlast a restart."""

import json
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from retrainer.core.base.atomic_files import write_atomically
from retrainer.core.records import VersionedRecord
from retrainer.core.records.results import RunResult
from retrainer.core.workspace.state_folder import service_folder

HISTORY_FILE = "history.html"


def reports_folder(home: Path, name: str) -> Path:
    return home / "reports" / name


class Addresses(VersionedRecord):
    """Each is empty if `serve` has never had such a server."""

    pages: str = ""
    mlflow: str = ""
    # The page of the deployment that approves, rejects and rolls back.
    decide: str = ""
    # That of the one that retrains.
    retrain: str = ""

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

    def decisions(self, *, challenger: str = "", back_to: int = 0) -> dict[str, str]:
        """By their titles, the forms that decide on this challenger or restore this version, filled in."""
        forms: dict[str, dict[str, object]] = {
            action.capitalize(): {"action": action, "challenger": challenger}
            for action in (("approve", "reject") if challenger else ())
        }
        if back_to:
            forms[f"Roll back to version {back_to}"] = {"action": "roll back", "version": back_to}
        return self._filled(self.served.decide, forms)

    def acceptance(self, job: str) -> dict[str, str]:
        """The same for the form that accepts the rows of this check job, and retrains."""
        return self._filled(self.served.retrain, {"Accept the rows": {"accept_rows": job}} if job else {})

    @property
    def run_form(self) -> str:
        return f"{self.served.retrain}/run" if self.is_web(self.served.retrain) else ""

    @staticmethod
    def is_web(url: str) -> bool:
        return url.startswith(("http://", "https://"))

    def _filled(self, page: str, forms: dict[str, dict[str, object]]) -> dict[str, str]:
        forms = forms if self.is_web(page) else {}
        return {title: f"{page}/run?parameters={quote(json.dumps(each))}" for title, each in forms.items()}

    def decisions_after(self, result: RunResult) -> dict[str, str]:
        replaced = result.model.version - 1 if result.model and result.outcome == "promoted" else 0
        return self.decisions(
            challenger=result.source if result.outcome == "awaiting_approval" else "", back_to=replaced
        )

    def version(self, number: int) -> str:
        root, is_a_run, rest = self.studio.partition("/runs/")
        if is_a_run and root.startswith("https://"):
            return f"{root}/model/{self.name}:{number}/details?{rest.partition('?')[2]}"
        return self.served.mlflow and f"{self.served.mlflow}/#/models/{self.name}/versions/{number}"


def links_of(home: Path, name: str, result: RunResult | None) -> Links:
    try:
        served = Addresses.parse(_file(home, name).read_bytes())
    except (FileNotFoundError, ValueError, TypeError):
        served = Addresses()
    return Links(name, served, next((job.url for job in (result.jobs if result else ()) if job.url), ""))


def _file(home: Path, name: str) -> Path:
    return service_folder(home) / f"{name}.addresses.json"
