import subprocess
import sys

import pytest

from retrainer.backends.local.forkserver.torch_private import OPTIMIZER_MODULE
from tests.trainers import need_framework

FIRST_OPTIMIZER = """
import sys, torch
before = sys.argv[1] in sys.modules
torch.optim.AdamW([torch.zeros(1, requires_grad=True)])
print(before, sys.argv[1] in sys.modules)
"""


@pytest.mark.integration
def test_the_preloaded_module_is_what_a_first_optimizer_imports():
    need_framework("pytorch")
    command = [sys.executable, "-c", FIRST_OPTIMIZER, OPTIMIZER_MODULE]
    assert subprocess.check_output(command, text=True).split() == ["False", "True"]
