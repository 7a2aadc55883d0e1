"""A program written against a release keeps working: all that it could name is still there.

What the commands and endpoints answer is compared in test_stored_state.py, since that needs a workspace.
"""

import ast
import json
import re
import subprocess
import sys
from functools import reduce
from itertools import chain

import pytest

from retrainer.core.spec import load_spec
from tests.project import ROOT
from tests.promises.releases import HERE, Released, Today, differences, docs_of

pytestmark = pytest.mark.xdist_group("surface")

# One statement of each topic, which shows that the description has not come out empty.
KNOWN = {
    "imports": "retrainer.tasks.gate",
    "signatures": "retrainer.flows.retrain takes force at position 2",
    "results": "retrainer.flows.retrain().model.version",
    "commands": "retrainer job submit -f is a value",
    "spec": "spec.promote.when may be not_worse",
}
# The defaults that each release had otherwise, with their old values. CHANGELOG.md says how to keep each.
OLD_DEFAULTS = {
    "0.1.0": {
        "data.checks.leaks": "warn",
        "notify.events": ["promoted", "kept", "failed", "overdue", "abandoned"],
        "promote.when": "better",
    },
    "0.2.0": {
        "notify.events": [
            *("promoted", "kept", "awaiting_approval", "degraded", "suspect_inputs"),
            *("failed", "overdue", "abandoned"),
        ]
    },
}
# The fields of records that are gone, with the rules that kept them. CHANGELOG.md names these too.
REMOVED_FIELDS = {"drifted_from", "on_new_rows", "predates_row_checks"}
EXAMPLES = """
import json, pathlib, sys
from retrainer.core.spec import load_spec
from retrainer.training.metric_names import GOALS

files = sorted(pathlib.Path(sys.argv[1]).rglob("examples/*.yaml"))
specs = {str(file): load_spec(file).model_dump(mode="json") for file in files}
print(json.dumps({"specs": specs, "goals": dict(GOALS)}))
"""


def printed(code, *words):
    done = subprocess.run([sys.executable, "-P", *words], env=code.variables(), capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return json.loads(done.stdout)


def texts_in(package):
    """Every string in its code. The folders that it links to count."""
    files = [*package.glob("*.py"), *(file for each in package.glob("*/") for file in each.rglob("*.py"))]
    nodes = (node for file in files for node in ast.walk(ast.parse(file.read_bytes())))
    return {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}


@pytest.fixture(scope="module")
def released(release, release_source, tmp_path_factory):
    code = Released(release_source(release), tmp_path_factory.mktemp("witness") / "log")
    yield code
    assert code.loaded()


@pytest.fixture(scope="module")
def surfaces(released):
    return [printed(code, HERE / "surface.py", released.source) for code in (released, Today())]


@pytest.fixture(scope="module")
def examples(released):
    return printed(released, "-c", EXAMPLES, released.source)


@pytest.mark.parametrize("topic", KNOWN)
def test_all_that_a_release_offered_is_still_offered(surfaces, topic, release):
    then, now = surfaces
    assert KNOWN[topic] in then[topic]
    changed = [f"spec.{key} defaults to {json.dumps(old)}" for key, old in OLD_DEFAULTS[release].items()]
    # A field that no longer lists its values takes any text.
    listing = {each.partition(" may be ")[0] for each in now.get(topic, ()) if " may be " in each}
    any_text = {each for each in now.get(topic, ()) if each.endswith(".step")} - listing
    gone = [
        each
        for each in set(then[topic]) - set(now.get(topic, ()))
        if each.partition(" may be ")[0] not in any_text
        and not REMOVED_FIELDS & set(re.split("[. ]", each))
        # A stored None is migrated to the list.
        and not each.endswith(".leaks defaults to null")
    ]
    named = {each.replace("retrainer.Spec.", "spec.") for each in gone}
    assert sorted(named) == (changed if topic == "spec" else [])


def test_the_changelog_names_each_default_and_field_that_has_changed():
    page = (ROOT / "CHANGELOG.md").read_text("utf-8")
    assert [key for key in (*chain(*OLD_DEFAULTS.values()), *REMOVED_FIELDS) if f"`{key}" not in page] == []


def test_new_parameters_flags_and_keys_are_optional(surfaces):
    then, now = surfaces
    assert ["retrainer init", "--target"] in then["demands"]
    known = {*then["signatures"], *then["commands"], *then["spec"]}
    assert [each for each in now["demands"] if each[0] in known and each not in then["demands"]] == []


def test_a_releases_example_specs_mean_what_they_meant_but_for_those_defaults(examples, release):
    def now(file):
        had = {key: reduce(dict.get, key.split("."), then[file]) for key in OLD_DEFAULTS[release]}
        kept = [
            f"{key}={json.dumps(old)}".replace('"', "")
            for key, old in OLD_DEFAULTS[release].items()
            if had[key] == old
        ]
        return load_spec(file, kept).model_dump(mode="json")

    then = examples["specs"]
    assert then
    assert differences(then, {file: now(file) for file in then}) == []


def test_a_releases_metrics_are_still_known(examples, tmp_path):
    (file := tmp_path / "retrainer.yaml").write_text("name: churn\ndata: {path: data.csv, target: churn}")
    assert "roc_auc" in examples["goals"]
    for metric, goal in examples["goals"].items():
        asked = [
            f"promote.metric={metric}",
            f"promote.goal={goal}",
            "promote.costs={false_negative: 2, false_positive: 1}",
        ]
        assert load_spec(file, asked).promote.metric == metric


def test_documented_events_tags_and_variables_keep_their_names(released):
    documented = set(re.findall(r"retrainer(?:\.[a-z_]+)+|RETRAINER_[A-Z_]+", docs_of(released.source)))
    names = documented & texts_in(released.source / "retrainer")
    assert {"retrainer.model.promoted", "retrainer.data.arrived", "RETRAINER_HOME"} <= names
    assert sorted(names - texts_in(ROOT / "retrainer")) == []
