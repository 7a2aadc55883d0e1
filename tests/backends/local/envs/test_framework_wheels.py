import os

import pytest

from retrainer.backends.local.envs import framework_wheels
from retrainer.programs.training.catalog.trainers import TRAINERS


@pytest.mark.parametrize(
    ("cuda", "installed", "expected"),
    [
        ("13.0", "", "torch"),
        ("12.4", "", "torch<2.11"),
        ("12.4", "2.13.0", "torch<2.11"),
        ("12.4", "2.13.0+cu126", "torch"),
    ],
)
def test_torch_is_chosen_by_the_drivers_cuda(tmp_path, monkeypatch, cuda, installed, expected):
    (tool := tmp_path / "nvidia-smi").write_text(
        f"#!/bin/sh\necho '| Driver Version: 1.2   CUDA Version: {cuda} |'"
    )
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(framework_wheels, "_version", lambda name: installed)
    assert framework_wheels.build_here(TRAINERS["pytorch"], gpu=True) == [expected]
