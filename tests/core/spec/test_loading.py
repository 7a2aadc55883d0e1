from pathlib import Path

import pytest

import retrainer.deployments
from retrainer.core.errors import UsageError
from retrainer.core.spec import load_spec

BASE = "name: churn\ndata:\n  path: data.csv\n  target: churn\n"
CHOICE = "{search_space: {x: {type: choice, values: [1]}}}"


@pytest.fixture
def load(tmp_path):
    def call(text, *overrides, encoding="utf-8"):
        (tmp_path / "retrainer.yaml").write_bytes(text.encode(encoding))
        return load_spec(tmp_path / "retrainer.yaml", overrides)

    return call


def test_three_keys_are_enough_and_paths_are_relative_to_the_file(load, tmp_path):
    spec = load(BASE)
    assert spec.data.path == tmp_path / "data.csv"
    assert (spec.train.bundled, spec.sweep, spec.promote.when) == (True, None, "auto")


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ("  dorp: [a]", "line 5: data.dorp: unknown key. Did you mean 'drop'?"),
        ("swep: {}", "line 5: swep: unknown key. Did you mean 'sweep'?"),
        ("name: again", 'line 5: found duplicate key "name"'),
        ("split:\n  fraction: 2", "line 6: split.fraction: this should be less than 1"),
        ("train: [", "not valid YAML"),
        ("train: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("train: {trainer: sklern}", "'sklearn'"),
        ("train: {code: src}", "give the command"),
        ("train: {device: gpu}", "cannot use a GPU"),
        ("train: {inputs: {a: [1]}}", "train.inputs.a: expected a number"),
        ("train: {inputs: {a: .nan}}", "finite"),
        ("train: {inputs: {'a;b': 1}}", "only letters"),
        ("train: {command: 'run ${{inputs.dta}}'}", "Did you mean 'inputs.data'?"),
        (
            "train: {distribution: {type: mpi}}",
            "train.distribution.type: a bundled trainer takes only type: pytorch",
        ),
        ("train: {command: 'run ${{search_space.x}}'}\nsweep: " + CHOICE, "train.inputs.x"),
        ("sweep: {search_space: {x: {type: uniform, min_value: 1}}}", "min_value, max_value"),
        ("sweep: {search_space: {x: {type: uniform, min_value: 1, max_value: 0}}}", "must be below"),
        ("sweep: {search_space: {x: {type: choice, values: []}}}", "cannot be empty"),
        (
            "sweep: {sampling_algorithm: grid, search_space: {x: {type: randint, upper: 3}}}",
            "only type: choice",
        ),
        ("promote: {metric: acuracy}", "Did you mean 'accuracy'?"),
        ("promote: {when: not_worse}", "needs promote.floor"),
        ("sweep: {search_space: {}}", "cannot be empty"),
        ("sweep: {sampling_algorithm: bayesian, search_space: {x: {type: randint, upper: 3}}}", "quniform"),
        ("sweep: {sampling_algorithm: {type: grid, rule: sobol}, " + CHOICE[1:], "needs type: random"),
        (
            "sweep: {sampling_algorithm: bayesian, early_termination: {type: median_stopping}, " + CHOICE[1:],
            "takes no policy",
        ),
        ("sweep: {early_termination: {type: bandit}, " + CHOICE[1:], "either slack_factor or slack_amount"),
        (
            "sweep: {early_termination: {type: bandit, slack_factor: 1, slack_amount: 1}, " + CHOICE[1:],
            "either",
        ),
        (
            "sweep: {early_termination: {type: truncation_selection}, " + CHOICE[1:],
            "needs truncation_percentage",
        ),
        (
            "sweep: {early_termination: {type: median_stopping, slack_amount: 1}, " + CHOICE[1:],
            "needs type: bandit",
        ),
        ("sweep: {search_space: auto, sampling_algorithm: grid}", "chooses its own trials"),
        ("train: {command: run}\nsweep: auto", "auto is for the bundled trainers"),
        ("train: job.yml", "file:job.yml"),
        ("train: file:missing.yml", "There is no file at"),
        ("train: {command: run, distribution: {type: mpi}}", "runs only type: pytorch"),
        ("train: {command: run, resources: {instance_count: 2}}", "runs a job as one process"),
        ("train: {trainer: torch}", "'pytorch'"),
        ("train: {trainer: pytorch, distribution: {type: mpi}}", "takes only type: pytorch"),
        (
            "train: {trainer: pytorch, distribution: {type: pytorch, process_count: 2}}",
            "process_count_per_instance",
        ),
        ("train: {command: a, distribution: {type: pytorch, process_count_per_instance: 0}}", "from 1 up"),
        ("train: {fallback: {after_preemptions: 4}}", "train.fallback.after_preemptions"),
        ("azure: {client_secret: x}", "A spec holds no secret"),
        ("workspace: azure\ncompute: {name: cpu-1}", "line 6: compute.name: use 3 to 24"),
        ("workspace: azure\ncompute: {type: kubernetes}", "give the target's name"),
        ("workspace: azure\ncompute: {name: cpu, schedules: [{}]}", "needs type: computeinstance"),
        ("workspace: azure\ntrain: {inputs: {a: '${{name}}'}}", "as a placeholder"),
        ("deploy: {online: {name: a_b}}", "deploy.online.name: use 3 to 32"),
        ("deploy: {online: }", "write true, false, or its keys"),
        ("deploy: {online: {type: kubernetes}}", "a kubernetes endpoint needs this"),
        ("deploy: {online: {scale_settings: {type: target_utilization}}}", "only a kubernetes endpoint"),
        ("deploy: {online: {traffic_steps: [50, 10]}}", "list rising percentages"),
        ("deploy: {batch: {cron: '0 3 * * *'}}", "needs both input and output"),
        ("deploy: {batch: {input: new, output: new/out}}", "predictions would be read as data"),
        ("deploy: {batch: {compute: serverless}}", "needs a cluster"),
    ],
)
def test_a_mistake_is_named_with_its_place(load, extra, message):
    with pytest.raises(UsageError) as failure:
        load(BASE + extra)
    assert message in str(failure.value)


@pytest.mark.parametrize(
    "extra", ["azure: {client_secret: hunter2}", "tags: {a: hunter2, a: hunter2}", "a: b: hunter2"]
)
def test_an_error_does_not_repeat_a_value(load, extra):
    with pytest.raises(UsageError) as failure:
        load(BASE + extra)
    assert "hunter2" not in str(failure.value)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_spec_reads_as_its_author_meant(load, encoding):
    text = (
        BASE.replace("target: churn", "target: no") + "train: {inputs: {C: 1e-3, day: 2026-01-02}}\nsweep:\n"
    )
    spec = load(text.replace("\n", "\r\n"), encoding=encoding)
    assert (spec.data.target, spec.train.inputs) == ("no", {"C": 0.001, "day": "2026-01-02"})


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("5", 5),
        ("1e-3", 0.001),
        ("null", None),
        ("true", True),
        ("'5'", "5"),
        ("a: b # c", "a: b # c"),
        ("", ""),
    ],
)
def test_an_override_is_typed_like_yaml_and_text_stays_whole(load, text, value):
    assert load(BASE, f"train.inputs.x={text}").train.inputs == {"x": value}


def test_a_wrong_override_is_blamed_on_the_command_line(load):
    with pytest.raises(UsageError, match=r"On the command line: split\.fracton: unknown key"):
        load(BASE, "split.fracton=0.1")
    with pytest.raises(UsageError, match="Cannot understand"):
        load(BASE, "split")


def test_the_examples_are_valid():
    examples = sorted(Path(retrainer.deployments.__file__).parent.glob("examples/*.yaml"))
    assert len({load_spec(path).name for path in examples}) == 8
