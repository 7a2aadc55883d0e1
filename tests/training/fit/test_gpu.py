"""Run with `pytest -m gpu`, in an environment with the frameworks' CUDA builds."""

import os
import subprocess
import sys

import pytest

from tests.project import customers
from tests.trainers import HAS_GPU, ITERATIVE, together

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not HAS_GPU, reason="needs an NVIDIA GPU"), together]

SCORE = """
import mlflow.pyfunc, pandas
rows = pandas.read_csv("rows.csv")
print((mlflow.pyfunc.load_model("model-0").predict(rows) == rows.churn).mean())
"""


@pytest.mark.parametrize("trainer", ITERATIVE)
def test_a_model_trains_on_the_gpu_and_scores_without_one(train, logged, tmp_path, capsys, trainer):
    train(trainer, customers(20_000), "churn", "--device=gpu")
    assert "on the GPU" in capsys.readouterr().out
    assert logged()[0].metrics["peak_gpu_memory_mb"] > 0
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    assert float(subprocess.check_output([sys.executable, "-c", SCORE], cwd=tmp_path, env=hidden)) > 0.88


@pytest.mark.parametrize("trainer", ITERATIVE)
def test_a_checkpoint_from_the_gpu_resumes_on_either_device(train, tmp_path, capsys, trainer):
    for device in ("gpu", "gpu", "cpu"):
        train(trainer, customers(), "churn", f"--device={device}", f"--checkpoints={tmp_path / 'kept'}")
    assert capsys.readouterr().out.count("Resuming") == 2


@pytest.mark.usefixtures("prefect_server")
def test_two_processes_train_on_the_gpus_that_there_are(project):
    project.write_spec(train={"trainer": "pytorch", "device": "gpu", "resources": {"instance_count": 2}})
    result = project.run()
    assert (result.outcome, result.jobs[0].usage["peak_gpu_memory_mb"] > 0) == ("promoted", True)
