"""Finds where a command registers a model by itself. The files are read, and never run."""

import re

from retrainer.core.code.local_imports import calls_in
from retrainer.core.code.model_modules import named_scripts
from retrainer.core.records import Code

# MLflow's three ways, and one in each of Azure ML's SDKs.
_CALL = re.compile(
    r"[\w.()]*\b(register_model|create_model_version|models\.create_or_update|Model\.register)\("
    r"|[\w.]*log_model\(.*\bregistered_model_name=(?!None)"
)


def registering_script(code: Code, command: str) -> str | None:
    """Only the scripts that it names are read, since steps often share modules that few of them call."""
    if re.search(r"\baz\s+ml\s+model\s+create\b", command):
        return "its command"
    scripts = named_scripts(code.files, command)
    return next((name for name in scripts if any(map(_CALL.match, calls_in(code.files[name])))), None)
