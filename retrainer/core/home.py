"""Where local state lives."""

import os
from pathlib import Path

from retrainer.core.records import Connection
from retrainer.core.spec import Spec

STATE_FOLDER = ".retrainer"
# Marks a state folder, whatever it is called.
MARKER_FILE = "retrainer-state.json"


def home_beside(spec_file: Path) -> Path:
    chosen = os.environ.get("RETRAINER_HOME")
    return (Path(chosen).expanduser() if chosen else spec_file.absolute().parent / STATE_FOLDER).resolve()


def connection_for(spec: Spec) -> Connection:
    return Connection(workspace=spec.workspace, home=home_beside(spec.file))
