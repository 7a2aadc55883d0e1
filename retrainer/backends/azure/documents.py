"""Azure ML's YAML documents, and what we write in them that is read back. Needs no login."""

import io
from typing import Any

from ruamel.yaml import YAML

from retrainer.core.records import SweepRequest
from retrainer.programs.training.catalog.candidates import CANDIDATE

Document = dict[str, Any]
# Azure keeps ./outputs with the job, and a model there is registered by the one form that it documents.
OUTPUTS = "outputs"


def as_yaml(document: Document) -> str:
    # The SDK reads YAML 1.1, in which an unquoted `no` is false.
    yaml, text = YAML(pure=True), io.StringIO()
    yaml.version, yaml.width = (1, 1), 100_000
    yaml.representer.ignore_aliases = lambda *_: True
    yaml.dump(document, text)
    return text.getvalue().removeprefix("%YAML 1.1\n---\n")


def node_name(step: str) -> str:
    """Azure takes only lower case, digits and _."""
    return step.lower().replace(".", "__")


def candidates_by_name(sweep: SweepRequest | None) -> dict[str, str]:
    """Short names for an auto sweep's candidates, since Azure copies a whole search space into one tag."""
    words = sweep.search_space[CANDIDATE].values if sweep and sweep.packed else None
    return {f"c{number}": str(word) for number, word in enumerate(words or ())}
