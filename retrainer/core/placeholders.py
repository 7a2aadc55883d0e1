"""Azure ML's `${{inputs.name}}` references in a command."""

import re

PLACEHOLDER = re.compile(r"\$\{\{\s*(.*?)\s*\}\}")


def placeholders(command: str) -> list[str]:
    return PLACEHOLDER.findall(command)
