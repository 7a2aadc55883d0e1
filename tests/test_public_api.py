import inspect
import re
import subprocess
import sys
from importlib.metadata import version

import pytest
from pydantic import BaseModel

import retrainer
from retrainer import tasks
from retrainer.core import records

PUBLIC = {name: getattr(module, name) for module in (retrainer, tasks) for name in module.__all__}
FUNCTIONS = {
    name: getattr(each, "fn", each)
    for name, each in PUBLIC.items()
    if callable(each) and not inspect.isclass(each)
}
RECORDS = {
    name: each for name, each in PUBLIC.items() if inspect.isclass(each) and issubclass(each, records.Record)
}


def described(thing):
    return set(re.findall(r"(?m)^    (\w+): ", inspect.getdoc(thing)))


def test_importing_the_package_and_its_errors_loads_no_large_library():
    code = "import sys, retrainer; retrainer.RetrainerError; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert not set(loaded.stdout.split()) & {"prefect", "pydantic", "numpy", "mlflow"}


def test_the_package_lists_its_names_and_has_no_others():
    assert {"retrain", "score_batch", "load_spec", "RetrainerError", "RunResult"} <= set(dir(retrainer))
    with pytest.raises(AttributeError, match="Lineage"):
        _ = retrainer.Lineage


def test_the_command_and_the_package_agree_on_the_version(cli):
    assert cli("--version")[:2] == (0, f"retrainer {version('retrainer')}\n")
    assert retrainer.__version__ == version("retrainer")


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_public_function_describes_its_arguments_and_its_result(name):
    function = FUNCTIONS[name]
    assert set(inspect.signature(function).parameters) <= described(function)
    assert "Returns:" in function.__doc__ or name == "guard_run"


@pytest.mark.parametrize("name", RECORDS)
def test_a_public_record_describes_its_fields(name):
    assert described(RECORDS[name]) == set(RECORDS[name].model_fields)


def test_every_record_says_what_it_is():
    classes = [
        each for each in vars(records).values() if inspect.isclass(each) and issubclass(each, BaseModel)
    ]
    assert classes
    assert [each.__name__ for each in classes if not each.__doc__] == []
