"""Checks that need more than the spec's text, made before anything is paid for."""

import re
from collections.abc import Iterator
from pathlib import Path

from retrainer.core.code.dependencies import packages_for
from retrainer.core.code.feature_function import feature_files
from retrainer.core.code.local_imports import reads_the_clock
from retrainer.core.code.pretrained import configs_of, revisions_of
from retrainer.core.code.snapshot import python_text
from retrainer.core.data.images import has_pictures
from retrainer.core.data.preparation import check_paths, options_for, roles_for, source_of
from retrainer.core.data.sql.snapshot import check_sql
from retrainer.core.errors import UsageError
from retrainer.core.gate.objective import own_metric, threshold_for
from retrainer.core.jobs.budget import check_budget
from retrainer.core.jobs.kinds.pipeline import left_out, prepare_files
from retrainer.core.jobs.sweeps.mistakes import idle_policy, sweep_warnings, unreached_warnings
from retrainer.core.jobs.sweeps.request import sweep_for
from retrainer.core.lifecycle.trainer_inputs import check_constraints, check_inputs, check_inputs_for
from retrainer.core.records import Dataset
from retrainer.core.spec import Spec
from retrainer.core.spec.commands import placeholders
from retrainer.core.spec.job_files.pipelines import naming
from retrainer.core.spec.loading import for_images
from retrainer.core.spec.training_pipeline import script_specs, step_specs
from retrainer.programs.common.errors import listed, suggest
from retrainer.programs.dataset.column_roles import check_usable, find_column
from retrainer.programs.metrics.table import BY_TASK, GOALS
from retrainer.programs.reader.parts import Pinned

# A target with no more whole numbers than this is usually taken for classes.
_FEW_VALUES = 20
_DECLARE = "Check train.inputs.model_name, or set the column to image or free_text in data.types."


def check_spec(spec: Spec, pinned: Pinned | None = None) -> None:
    check_files(spec, pinned)
    check_budget(spec)


def check_files(spec: Spec, pinned: Pinned | None = None) -> None:
    """The files exist, the columns are in the data, and the trainer knows the inputs."""
    check_paths(spec)
    check_sql(spec)
    is_table = isinstance(spec.data.path, Path) and spec.data.target is not None
    if is_table and not has_pictures(spec, source_of(spec, pinned)):
        roles_for(spec, options_for(spec, None, "given" if spec.split.path else None), pinned)
    for name, step in step_specs(spec).items():
        with naming(name):
            _check_script(step, "code")
    _check_script(spec, "train.code")
    left_out(spec)
    prepare_files(spec)
    own_metric(spec)
    feature_files(spec)
    revisions_of(spec)
    check_inputs(spec)


def _check_script(spec: Spec, key: str) -> None:
    packages_for(spec)
    if spec.train.code and not spec.train.code.exists():
        raise UsageError(f"{key} names {spec.train.code}, which does not exist.", "Check the path.")
    given = [spec.train.command, *spec.train.inputs.values(), *spec.train.environment_variables.values()]
    for path in filter(None, (spec.data.path, spec.split.path) if spec.data.target is not None else ()):
        if any(re.search(rf"(?<![\w./-]){re.escape(str(path))}(?![\w./-])", str(value)) for value in given):
            raise UsageError(
                f"The job is given {path} itself, so it would train on the rows that judge it.",
                "Give it ${{inputs.data}}, the training part.",
            )


def suited_to(spec: Spec, data: Dataset) -> Spec:
    """With the defaults that depend on the data."""
    return for_images(spec) if data.images else spec


def _check_pictures_and_text(spec: Spec, data: Dataset) -> None:
    train = spec.train
    if data.images and (spec.data.features or not train.takes_images):
        who = (
            "A feature function" if spec.data.features else "This trainer" if train.bundled else "The script"
        )
        raise UsageError(
            f"{listed(data.images)} holds pictures. {who} does not take them.",
            "Use train.trainer: pytorch, or give a script the folder ${{inputs.images}}. Or drop the column.",
        )
    if train.takes_images and not (train.bundled or data.images):
        raise UsageError("train.command uses ${{inputs.images}}, but the data has no pictures.", _DECLARE)
    if train.model_name and len(data.images) > 1:
        raise UsageError(
            f"{listed(data.images)} hold pictures, and the trainer takes one.", "Drop the others."
        )
    for name, config in configs_of(spec).items():
        reads = "vocab_size" in config
        if (data.images or not data.free_text) if reads else not data.images:
            has = "pictures" if data.images else "no free text" if reads else "no pictures"
            raise UsageError(
                f"{name} takes {'text' if reads else 'pictures'}, but the data has {has}.", _DECLARE
            )
        if config.get("is_encoder_decoder"):
            raise UsageError(f"{name} writes text.", "Name an encoder, such as one of the BERT family.")


def _check_forecasting_model(spec: Spec) -> None:
    for name, config in configs_of(spec).items():
        if config.get("chronos_pipeline_class") != "Chronos2Pipeline":
            raise UsageError(f"{name} is no Chronos-2 model.", "Check train.inputs.model_name.")


def check_against_data(spec: Spec, data: Dataset) -> list[str]:
    """The metrics and inputs suit the task. Returns warnings."""
    if data.task is None:
        return list(_pipeline_notes(spec))
    metrics = [
        *BY_TASK[str(data.scored_as)],
        *([str(spec.promote.metric_name)] if spec.promote.function else []),
    ]
    for name in spec.promote.slices:
        find_column(name, data.columns, "promote.slices")
    named = {"promote.metric": spec.promote.metric_name}
    if spec.sweep and spec.train.bundled:
        named["sweep.objective.primary_metric"] = spec.sweep.objective.primary_metric
    for key, metric in named.items():
        if metric is not None and metric not in metrics:
            raise UsageError(
                f"{key} is {metric!r}, but the metrics for {data.scored_as} are {listed(metrics)}.",
                "Check data.task." if metric in GOALS else suggest(metric, metrics, "metrics"),
            )
    if data.series:
        _check_forecasting_model(spec)
        return check_inputs_for(spec, data.task)
    _check_pictures_and_text(spec, data)
    if spec.train.bundled and not spec.data.features:
        rule = data.preparation.rule
        check_usable(set(data.features) - {*data.unused, *(rule.columns if rule.by_key else ())})
        check_constraints(spec, data)
    _check_script_reads_its_part(spec)
    warnings = [*_pipeline_notes(spec), *_objective_warnings(spec, data)]
    if (rule := data.preparation.rule).by_key and not spec.split.key:
        effect = "it is no feature" if rule.time else "its rows stay together and it is no feature"
        warnings.append(
            f"{rule.columns[0]!r} looks like an identifier, so {effect}. Name another in split.key, or set "
            "split.detect_key to false."
        )
    if clocks := [
        file.name for file in feature_files(spec).values() if file.suffix == ".py" and reads_the_clock(file)
    ]:
        warnings.append(
            f"{clocks[0]} reads the clock. If a feature depends on that, old rows get today's "
            "date, and a row's prediction changes from day to day. Count from a date in the row instead."
        )
    if spec.sweep:
        sweep = sweep_for(spec.sweep, data)
        warnings += sweep_warnings(sweep)
        if command := spec.train.command:
            as_searched = re.sub(r"(\$\{\{\s*)inputs\.", r"\1search_space.", command)
            warnings += unreached_warnings(sweep.search_space, as_searched, spec.train.code, "inputs")
        if (trainer := spec.train.bundled_trainer) and not trainer.iterative:
            warnings += filter(None, [idle_policy(sweep, f"the {trainer.title} trainer", 1)])
    return [*warnings, *check_inputs_for(spec, data.task)]


def _check_script_reads_its_part(spec: Spec) -> None:
    """A script that finds the data by itself trains on the holdout, and no honest model beats its score."""
    if spec.train.bundled:
        return
    command, code, remedy = (
        spec.train.command,
        "\n".join(python_text(each.train.code) for each in script_specs(spec)),
        "Pass ${{inputs.data}}, the training part, and have the script read only that.",
    )
    # Azure ML also gives each input as an environment variable.
    if (
        command is not None
        and "inputs.data" not in placeholders(command)
        and "azure_ml_input_data" not in f"{command} {code}".lower()
    ):
        raise UsageError(
            "train.command does not use ${{inputs.data}}, so the script would train on the holdout.", remedy
        )
    for path in (each for each in (spec.data.path, spec.split.path) if isinstance(each, Path)):
        # As an argument's default it is never used.
        if re.search(rf"(?m)^(?!.*default)[^#\n]*['\"]{re.escape(str(path))}['\"]", code):
            raise UsageError(f"The script reads {path} itself, so it would train on the holdout.", remedy)


def _pipeline_notes(spec: Spec) -> Iterator[str]:
    if (pipeline := spec.pipeline) is None:
        return
    if unwanted := sorted(left_out(spec)):
        yield (
            f"The pipeline runs without {listed(unwanted)}. A step that registers a model would get round "
            "the gate, so it is left out with the steps after it. retrainer registers the winner."
        )
    jobs = {name: step.file.job for name, step in pipeline.graph.steps.items()}
    written = {name: job.runs.environment for name, job in jobs.items() if job}
    for name in pipeline.prepare:
        if written[name] not in (None, written.get(pipeline.model.step)):
            yield f"Step {name} runs in the model's environment, not its own, as it will when it scores rows."


def _objective_warnings(spec: Spec, data: Dataset) -> Iterator[str]:
    metric, target = spec.regression_metric, data.preparation.target
    if spec.data.task is None and metric and 0 < data.classes <= _FEW_VALUES:
        yield (
            f"{target!r} has only {data.classes} values, but the metric is {metric}, so the task is "
            "regression. Set data.task to say so."
        )
    if spec.train.bundled:
        return
    if weight := data.preparation.weight:
        yield f"The script's data holds {weight!r}. It should use those as weights, and not as a feature."
    if threshold_for(spec, data) and "ThresholdClassifier" not in python_text(spec.train.code):
        yield (
            "The model is judged by its own decisions, and a script must choose their threshold itself. "
            "scikit-learn's TunedThresholdClassifierCV does that."
        )
