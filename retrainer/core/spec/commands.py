"""A command's `${{inputs.name}}` placeholders, filled so that a value is text and never shell syntax."""

import re
import shlex
from collections.abc import Callable, Mapping

PLACEHOLDER = re.compile(r"\$\{\{\s*(.*?)\s*\}\}")
# A folder that a job shares with its next attempt.
CHECKPOINTS = "outputs.checkpoints"
_HARMLESS = re.compile(r"[A-Za-z0-9_@%+=:,./-]+")


def placeholders(command: str) -> list[str]:
    return PLACEHOLDER.findall(command)


def variable_for(reference: str) -> str:
    kind, _, name = reference.replace("-", "__").partition(".")
    return (
        "AZUREML_RUN_ID"
        if kind == "name"
        else f"AZURE_ML_{'OUTPUT' if kind == 'outputs' else 'INPUT'}_{name}"
    )


def is_harmless(value: object) -> bool:
    """Whether a shell would take it as one plain word."""
    return _HARMLESS.fullmatch(str(value)) is not None


def shell_script(command: str, variable: Callable[[str], str | None] = variable_for) -> str:
    """Each placeholder becomes a quoted variable. The shell does not parse what a variable holds.

    A placeholder that `variable` gives None for is left for the workspace to fill.
    """
    script, position = [], 0
    # The open quotes and command substitutions, innermost last.
    context = [""]
    while position < len(command):
        if match := PLACEHOLDER.match(command, position):
            name = variable(match[1])
            value = f"${{{name}}}"
            quoted = {'"': value, "'": f"'\"{value}\"'"}.get(context[-1], f'"{value}"')
            script.append(quoted if name else match[0])
            position = match.end()
            continue
        text, inside = command[position], context[-1]
        if inside == "'":
            if text == "'":
                context.pop()
        elif text == "\\":
            text = command[position : position + 2]
        elif text == inside or (text, inside) == (")", "("):
            context.pop()
        elif command.startswith("$(", position):
            text = "$("
            context.append("(")
        elif text == "`" or (inside != '"' and text in "\"'("):
            context.append(text)
        elif text == "#" and inside != '"' and (position == 0 or command[position - 1].isspace()):
            text = command[position:].partition("\n")[0]
        script.append(text)
        position += len(text)
    return "".join(script)


def arguments(command: str, variables: Mapping[str, str]) -> list[str]:
    """The words of a command that has no shell syntax."""
    words = shlex.split(PLACEHOLDER.sub(r"${{\1}}", command))
    return [PLACEHOLDER.sub(lambda m: variables[variable_for(m[1])], word) for word in words]
