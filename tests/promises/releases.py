"""The releases that today's code must stay true to, and ways to run their code and today's."""

import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from tests.project import ROOT, need, python_path, server_variables

# Each version with its commit. Add a row at each release, and never remove one.
RELEASES = {
    "0.1.0": "1dc790dc0b7635eaae445421df7f54449e6f9407",
    "0.2.0": "7aced9f0755db3adf4bdf783aa8efdce6c5d2ccd",
}
HERE = Path(__file__).parent


def unpack(release, folder):
    """Writes `retrainer/` as it is installed, with no links, and beside it the docs and pyproject.toml."""
    git, commit = ["git", "-C", ROOT], RELEASES[release]
    need(
        shutil.which("git")
        and subprocess.run([*git, "cat-file", "-e", commit], capture_output=True).returncode == 0,
        f"git, and a clone whose history holds {commit[:7]}",
    )
    archive = subprocess.run([*git, "archive", commit], capture_output=True, check=True).stdout
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        tree, draft = Path(scratch, "tree"), Path(scratch, "draft")
        with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
            tar.extraction_filter = getattr(tarfile, "data_filter", None)
            tar.extractall(tree)
        for name in ("retrainer", "docs"):
            shutil.copytree(tree / name, draft / name)
        for name in ("README.md", "pyproject.toml"):
            shutil.copy(tree / name, draft)
        draft.rename(folder)


def docs_of(source):
    return "\n".join(page.read_text("utf-8") for page in sorted(source.rglob("*.md")))


def differences(then, now, *, values=True, at="$"):
    """Where a JSON value lacks or has changed something of an earlier one. It may have more keys.

    Without `values`, only keys and types count, and a null stands for any type.
    """
    if isinstance(then, dict) and isinstance(now, dict):
        found = [f"{at}.{key} is gone" for key in then if key not in now]
        pairs = [(f"{at}.{key}", then[key], now[key]) for key in then if key in now]
    elif isinstance(then, list) and isinstance(now, list):
        resized = len(then) != len(now) and values
        found = [f"{at} had {len(then)} items, and has {len(now)}"] if resized else []
        pairs = [(f"{at}[{n}]", *pair) for n, pair in enumerate(zip(then, now, strict=False))]
    else:
        kinds = {float if type(each) is int else type(each) for each in (then, now) if each is not None}
        return [] if (then == now if values else len(kinds) < 2) else [f"{at} was {then!r}, and is {now!r}"]
    return found + [each for path, *pair in pairs for each in differences(*pair, values=values, at=path)]


class Today:
    """Runs commands and programs in one process of its own, which pays for the imports once."""

    def __init__(self):
        self._process = None

    def variables(self):
        # A variable that changes would restart the process that jobs are forked from.
        # And the SDK, which sets the second, cannot be imported in a cloud that it does not know yet.
        unsteady = ("PYTEST_CURRENT_TEST", "AZUREML_CURRENT_CLOUD")
        steady = {name: value for name, value in os.environ.items() if name not in unsteady}
        return steady | {"PYTHONPATH": python_path()}

    def __call__(self, project, *words, exit_code=0):
        """What the command prints with --json."""
        return self._ask(project, {"words": [*map(str, words), "--json"]}, exit_code)

    def program(self, project, text):
        """The JSON that a Python program prints."""
        return self._ask(project, {"program": text}, 0)

    def start(self, project, *words, log):
        """A command that runs until it is stopped."""
        with log.open("w") as output:
            return subprocess.Popen(
                [sys.executable, "-P", "-m", "retrainer", *words, "--json"],
                cwd=project.folder,
                env=self.variables() | server_variables(),
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    def stop(self):
        if self._process:
            self._process.kill()
            self._process.wait()
            self._process.stdin.close()
            self._process.stdout.close()

    def _ask(self, project, request, exit_code):
        variables = self.variables() | server_variables()
        self._process = self._process or subprocess.Popen(
            [sys.executable, "-P", HERE / "driver.py"],
            env=variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        place = {"folder": str(project.folder), "variables": variables}
        print(json.dumps(request | place), file=self._process.stdin, flush=True)
        code, output, errors = json.loads(self._process.stdout.readline())
        assert code == exit_code, f"{request} ended with {code}:\n{errors}"
        return json.loads(output)


class Released(Today):
    """The same with a release's code, under witness/sitecustomize.py."""

    def __init__(self, source, log):
        super().__init__()
        self.source, self._log = source, log
        log.touch()

    def variables(self):
        # The path comes before the editable install.
        return super().variables() | {
            "PYTHONPATH": os.pathsep.join([str(HERE / "witness"), str(self.source), python_path()]),
            "RETRAINER_TEST_WITNESS": str(self._log),
        }

    def loaded(self):
        """Each process id, with a file of retrainer's that it has run. None may be today's."""
        entries = [json.loads(line) for line in self._log.read_text().splitlines()]
        assert entries
        assert [file for _, file in entries if not Path(file).is_relative_to(self.source)] == []
        return [(pid, Path(file)) for pid, file in entries]
