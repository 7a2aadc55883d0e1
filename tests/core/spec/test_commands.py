import random
import subprocess

import pytest

from retrainer.core.spec.commands import arguments, shell_script

PIECES = [*" \t\n'\"\\$`;&|<>()*?#~!{}é-", "$(echo x)", "${{inputs.v}}", "$HOME", "a"]


@pytest.mark.parametrize(
    "form",
    [
        "${{inputs.v}}",
        "${{ inputs.v }}",
        '"${{inputs.v}}"',
        "'${{inputs.v}}'",
        '"$(printf %s ${{inputs.v}})"',
        "\\\n ${{inputs.v}} # it's a comment",
    ],
)
@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_any_value_arrives_as_one_unchanged_argument(form, shell):
    source = random.Random(0)
    for _ in range(40):
        value = "".join(source.choices(PIECES, k=source.randrange(8))).rstrip("\n")
        script = shell_script(f"printf '[%s]' {form}")
        variables = {"AZURE_ML_INPUT_v": value, "PATH": "/usr/bin:/bin"}
        assert subprocess.check_output([shell, "-c", script], env=variables).decode() == f"[{value}]"
        assert arguments("run --v=${{inputs.v}}", variables) == ["run", f"--v={value}"]
