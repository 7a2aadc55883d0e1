"""Rewrites a command for Azure, which pastes each placeholder's value into the shell's text."""

import re
from dataclasses import dataclass

from retrainer.backends.azure.documents import OUTPUTS
from retrainer.core.records import Asset, JobRequest
from retrainer.core.spec.commands import PLACEHOLDER, is_harmless, placeholders, shell_script
from retrainer.core.spec.sections.base import Scalar

_PROGRAM = re.compile(r"(?:^|[;&|\n])\s*(\./[A-Za-z0-9_./-]+)")
_MODEL_VARIABLE = "RETRAINER_MODEL"


@dataclass(frozen=True)
class Command:
    text: str
    inputs: dict[str, Scalar]
    variables: dict[str, str]


def sent_value(value: Scalar) -> Scalar:
    """Text, unless it is a number whose spelling will survive: 1.0 and 1 are different inputs."""
    plain = type(value) is int or (isinstance(value, float) and not value.is_integer())
    return value if plain else str(value)


def _placing(name: str, asset: Asset) -> str:
    """Azure gives a file under its own name, and not the folder around it. With no name, `ln` keeps that."""
    variable = f"RETRAINER_INPUT_{name}"
    file = f"${variable}/{asset.called}"
    link = f'{variable}="$(mktemp -d)"; ln -s "$(realpath "${{{{inputs.{name}}}}}")" "{file}"; '
    return link if asset.in_folder else f'{link}{variable}="{file}"; '


def command_for(request: JobRequest) -> Command:
    """A harmless value stays an Azure input. Any other goes by a variable, which no shell parses."""
    space = request.sweep.search_space if request.sweep else {}
    values = {name: value for name, value in (request.inputs | request.settings).items() if name not in space}
    inputs = {name: sent_value(value) for name, value in values.items() if is_harmless(value)}
    placed = {name: each for name, each in request.assets.items() if each.called or each.in_folder}
    saves = not request.is_job_file and "outputs.model" in placeholders(request.command)

    def respelled(match: re.Match[str]) -> str:
        kind, _, name = match[1].partition(".")
        if kind == "name":
            return match[0]
        if kind != "outputs":
            return f"${{{{{'search_space' if name in space else 'inputs'}.{name}}}}}"
        return f"{OUTPUTS}/{name}" if request.bundled and name not in ("parts", "checkpoints") else match[0]

    def variable(reference: str) -> str | None:
        kind, _, name = reference.partition(".")
        if kind in ("outputs", "name"):
            return _MODEL_VARIABLE if name == "model" and saves else None
        if kind == "inputs":
            return (
                f"RETRAINER_INPUT_{name}"
                if name in placed or (name in values and name not in inputs)
                else None
            )
        if (step := space[name].q) and step.is_integer():
            # A whole step gives whole numbers, which the service may write as 5.0.
            return f"AZUREML_SWEEP_{name}%.0"
        return None if all(map(is_harmless, space[name].values or ())) else f"AZUREML_SWEEP_{name}"

    text = PLACEHOLDER.sub(respelled, request.command)
    # The whole path, since the command may change folder.
    prefix = f'{_MODEL_VARIABLE}="$PWD/{OUTPUTS}/model"; mkdir -p "${_MODEL_VARIABLE}"; '
    # Storage keeps no file modes.
    programs = "".join(f"chmod +x {name} 2>/dev/null; " for name in dict.fromkeys(_PROGRAM.findall(text)))
    return Command(
        text=programs
        + (prefix if saves else "")
        + "".join(_placing(name, each) for name, each in placed.items())
        + shell_script(text, variable),
        inputs=inputs,
        variables={f"RETRAINER_INPUT_{name}": str(values[name]) for name in values if name not in inputs},
    )
