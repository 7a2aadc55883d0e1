import runpy
import subprocess
import sys
from pathlib import Path

is_loopback = runpy.run_path(str(Path(__file__).parent / "guard/sitecustomize.py"))["is_loopback"]


def test_only_loopback_passes():
    assert all(map(is_loopback, ["127.0.0.1", "::1", "localhost", b"127.0.0.2"]))
    assert not any(map(is_loopback, ["192.0.2.1", "example.invalid"]))


def test_child_processes_have_the_guard():
    program = "import sitecustomize; print(sitecustomize.refuse_outside.__name__)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "refuse_outside\n"
