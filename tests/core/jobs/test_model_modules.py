import pytest

from retrainer.core.jobs.model_modules import modules_of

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
