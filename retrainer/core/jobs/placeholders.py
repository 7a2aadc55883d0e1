"""Azure ML's `${{inputs.name}}` references in a command."""

import re

PLACEHOLDER = re.compile(r"\$\{\{\s*(.*?)\s*\}\}")
# A folder that a job shares with its next attempt.
CHECKPOINTS = "outputs.checkpoints"


def placeholders(command: str) -> list[str]:
    return PLACEHOLDER.findall(command)
