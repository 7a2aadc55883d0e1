import random
import re
import subprocess

import pytest

from retrainer.backends.azure.submission.command_quoting import command_for
from retrainer.core.spec.sections.sweep import Distribution
from tests.project import grid
from tests.records import request

pytestmark = pytest.mark.azure

PIECES = [*" \t\n'\"\\$`;&|<>()*?#~!{}é-=/.", "$(echo x)", "$HOME", "a", "7"]


@pytest.mark.parametrize("form", ["${{inputs.v}}", '"${{ inputs.v }}"', "'${{search_space.v}}'"])
@pytest.mark.parametrize("swept", [False, True])
def test_any_value_survives_being_pasted_into_the_command(project, form, swept):
    project.write_script(sweep=grid(1))
    base, source = request(project), random.Random(0)
    for _ in range(60):
        value = "".join(source.choices(PIECES, k=source.randrange(5)))
        space = {"v": Distribution(type="choice", values=(value,))}
        sweep = base.sweep.model_copy(update={"search_space": space}) if swept else None
        command = command_for(
            base.model_copy(
                update={"command": f"printf '[%s]' {form}", "inputs": {"v": value}, "sweep": sweep}
            )
        )
        pasted = re.sub(r"\$\{\{.*?\}\}", lambda _, text=value: text, command.text)
        variables = command.variables | ({"AZUREML_SWEEP_v": value} if swept else {})
        assert subprocess.check_output(["/bin/sh", "-c", pasted], env=variables).decode() == f"[{value}]"
