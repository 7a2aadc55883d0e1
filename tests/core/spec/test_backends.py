from importlib import import_module

import pytest

from retrainer import UsageError, backends
from retrainer.core.spec.backends import BACKENDS


@pytest.mark.parametrize("name", BACKENDS)
def test_each_row_has_its_package(name):
    package = import_module(f"retrainer.backends.{name}")
    assert callable(package.open_workspace)
    assert callable(package.review_job_file)


def test_a_name_with_no_row_is_refused_and_never_taken_for_local(project):
    with pytest.raises(UsageError, match="Use local or azure"):
        backends.review_job_file(None, "aws")
    with pytest.raises(UsageError, match="workspace"):
        project.spec("workspace=aws")
