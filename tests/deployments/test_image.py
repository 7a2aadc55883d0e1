"""What keeps secrets out of the worker's image and its build context."""

import re
import subprocess

import yaml
from pathspec import GitIgnoreSpec

from tests.project import ROOT

FOLDER = ROOT / "deployments/production"
SECRETS = [
    "worker.env",
    ".env",
    "src/.env.local",
    "certs/login.pem",
    ".azure/tokens",
    ".retrainer/service/m.secret.json",
]
CODE = ["retrainer.yaml", "src/train.py", "env.yml"]


def test_no_secret_is_sent_to_the_builder_or_kept_by_it(tmp_path):
    ignored = GitIgnoreSpec.from_lines((FOLDER / ".dockerignore").read_text().splitlines())
    assert list(ignored.match_files([*SECRETS, *CODE])) == SECRETS

    for name in (*SECRETS, *CODE):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    first, last = (FOLDER / "Dockerfile").read_text().split("\nFROM ")[1:]
    subprocess.run(
        re.search(r"(?s)RUN (.*)", first)[1].replace("/project", "."), shell=True, cwd=tmp_path, check=True
    )
    assert {each.relative_to(tmp_path).as_posix() for each in tmp_path.rglob("*") if each.is_file()} == set(
        CODE
    )
    assert re.findall(r"(?m)^COPY (\S+)", last) == ["requirements.txt", "--from=project"]


def test_the_workflow_can_log_in_to_either_kind_of_prefect():
    register = yaml.safe_load((FOLDER / "retrainer.yml").read_text())["jobs"]["retrainer"]["steps"][-1]
    assert {"PREFECT_API_KEY", "PREFECT_API_AUTH_STRING"} <= set(register["env"])
