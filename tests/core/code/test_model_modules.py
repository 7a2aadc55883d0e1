import gzip
import io
import pickle
import sys
import zipfile
from types import ModuleType
from unittest.mock import patch

import pytest
from sklearn.utils import Bunch

from retrainer.core.code.model_modules import add_modules, modules_of
from retrainer.core.errors import UsageError

FILES = {
    "train.py": "import json, features\nfrom pkg.sub import deep",
    "features.py": "def f():\n    import lazy\n    return 'table.csv'",
    "lazy.py": "",
    "table.csv": "",
    "json.py": "",
    "unused.py": "import other",
    "other.py": "",
    "pkg/__init__.py": "",
    "pkg/__main__.py": "from . import common",
    "pkg/common.py": "",
    "pkg/sub/deep.py": "from ..common import x",
    "scripts/run.py": "import beside",
    "scripts/beside.py": "",
    "scripts/hack.py": "import sys; sys.path.append('lib'); import far",
    "scripts/from_code.py": "save_model(python_model='model.py')",
    "scripts/model.py": "import beside",
    "lib/far.py": "",
}


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        (
            "python ./train.py ${{inputs.data}}",
            "features.py lazy.py table.csv pkg/__init__.py pkg/sub/deep.py pkg/common.py",
        ),
        ("python -m pkg", "pkg/common.py pkg/__init__.py"),
        ("python scripts/run.py", "beside.py"),
        ("python scripts/hack.py", "far.py"),
        ("python scripts/from_code.py", "beside.py"),
        ("python lazy.py", ""),
    ],
)
def test_a_model_carries_what_its_script_imports(tmp_path, command, expected):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    assert set(modules_of(tmp_path, command)) == set(expected.split())
    assert {"other.py", "beside.py"} <= set(modules_of(tmp_path, "bash run.sh"))


OFFERED = {
    "utils.py": "",
    "config.py": "SETTINGS = open('config.yaml')",
    "config.yaml": "password: hunter2",
    "steps/__init__.py": "",
    "steps/text.py": "import lazy\nTABLE = 'table.csv'\nimport_module('late')\nclass Clean: pass",
    "steps/table.csv": "",
    "steps/loading.py": "import config",
    "lazy.py": "",
    "late.py": "",
}
NEEDED = ["late.py", "lazy.py", "steps/__init__.py", "steps/table.csv", "steps/text.py"]


def reference_to(module, protocol):
    """A pickle that names a class of that module, beside one of sklearn.utils."""
    with patch.dict(sys.modules, {name: ModuleType(name) for name in (module.partition(".")[0], module)}):
        sys.modules[module].Clean = type("Clean", (), {"__module__": module})
        return pickle.dumps([sys.modules[module].Clean, Bunch], protocol)


def carried(tmp_path, content):
    for name, text in OFFERED.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    (model := tmp_path / "model").mkdir()
    (model / "MLmodel").write_text(
        "flavors: {python_function: {loader_module: mlflow.sklearn, config: null}}"
    )
    (model / "model.bin").write_bytes(content)
    add_modules(model, {name: tmp_path / name for name in OFFERED})
    return [each.relative_to(model / "code").as_posix() for each in sorted(model.glob("code/**/*.*"))]


@pytest.mark.parametrize("protocol", [0, 2, 5])
@pytest.mark.parametrize("archived", [False, True])
def test_of_those_only_what_the_model_refers_to_is_added(tmp_path, protocol, archived):
    content = reference_to("steps.text", protocol)
    if archived:
        with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("model/data.pkl", content)
        content = buffer.getvalue()
    assert carried(tmp_path, content) == NEEDED


def test_a_pickle_that_ends_in_an_archive_is_searched_too(tmp_path):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("config.json", "{}")
    assert carried(tmp_path, reference_to("steps.text", 5) + buffer.getvalue()) == NEEDED


def test_a_plain_model_carries_nothing(tmp_path):
    assert carried(tmp_path, pickle.dumps(Bunch())) == []


@pytest.mark.parametrize(
    "content", [reference_to("steps.loading", 5), gzip.compress(b"anything")], ids=["named", "packed"]
)
def test_a_model_that_may_need_a_credential_is_refused(tmp_path, content):
    with pytest.raises(UsageError, match=r"needs config\.yaml"):
        carried(tmp_path, content)
    assert not (tmp_path / "model/code").exists()
