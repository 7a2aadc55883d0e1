import os
import subprocess
import sys

import pytest

from retrainer.backends.azure.submission.autolog_shim import OTHER_EXPERIMENT, keep_to_one_run, run_notices

SCRIPT = """
# autolog(), then log_metric
import os, sys
for name in ("MLFLOW_RUN_ID", "OTHER"):
    del os.environ[name]
print(os.environ.get("MLFLOW_RUN_ID"), os.environ.get("OTHER"), getattr(sys, "customised", False))
os.environ.clear()
assert not os.environ
"""


@pytest.mark.parametrize("customised", [False, True])
def test_the_run_is_not_forgotten_and_the_environments_own_start_up_still_runs(tmp_path, customised):
    (tmp_path / "main.py").write_text(SCRIPT)
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.customised = True")
    trial = {"command": '"$PYTHON" -P main.py', "environment_variables": {"OTHER": "x"}}
    keep_to_one_run({"trial": trial}, tmp_path)
    variables = trial["environment_variables"] | {"MLFLOW_RUN_ID": "job-1", "PYTHON": sys.executable}
    variables |= {"PATH": os.defpath, "TMPDIR": str(tmp_path)} | (
        {"PYTHONPATH": str(tmp_path)} if customised else {}
    )
    done = subprocess.run(
        ["sh", "-c", trial["command"]],
        cwd=tmp_path,
        env=variables,
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert (done.stdout, done.stderr) == (f"job-1 None {customised}\n", "")


def test_a_script_that_sets_its_experiment_is_warned_and_left_alone(tmp_path):
    (tmp_path / "main.py").write_text(SCRIPT + "mlflow.set_experiment('mine')")
    keep_to_one_run(document := {"command": "python main.py"}, tmp_path)
    assert (document, run_notices(tmp_path)) == ({"command": "python main.py"}, [OTHER_EXPERIMENT])
