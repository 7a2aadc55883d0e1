import os

from retrainer.programs.training.fit.resource_usage import measuring


def test_gpu_use_is_read_from_the_drivers_tool_for_the_visible_device(tmp_path, monkeypatch):
    tool = tmp_path / "nvidia-smi"
    tool.write_text('#!/bin/sh\n[ "$3" = --id=5 ] && echo "40, 1200" || echo "[N/A], [N/A]"\n')
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,5")
    with measuring(1) as read, measuring(0) as unreadable:
        pass
    assert (read["gpu_percent"], read["peak_gpu_memory_mb"]) == (40, 1200)
    assert sorted(unreadable) == ["cpu_cores", "cpu_cores_used", "peak_memory_mb"]
