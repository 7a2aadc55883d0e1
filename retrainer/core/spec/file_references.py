"""Replaces a spec's `file:` references with the sections that those Azure ML files amount to."""

import shlex
from pathlib import Path
from typing import Any

from retrainer.core.errors import UsageError
from retrainer.core.spec.commands import CHECKPOINTS, PLACEHOLDER, placeholders, shell_script
from retrainer.core.spec.distributions import quantile
from retrainer.core.spec.documents import azure_file
from retrainer.core.spec.job_files.components import is_component, ports, takes_a_value
from retrainer.core.spec.job_files.loading import ONLY_ON_AZURE, PIPELINE, environment_fields, load_job_file
from retrainer.core.spec.job_files.schema import SWEEP_KEYS, JobFile
from retrainer.core.spec.sections.base import nearest
from retrainer.programs.common.errors import listed

Fields = dict[str, Any]


def include_files(spec: Fields, folder: Path) -> None:
    """What the spec says itself wins over what a file says."""
    if _reference(spec.get("environment"), folder):
        spec["environment"] = environment_fields(spec["environment"], folder)
    if found := _reference(spec.get("compute"), folder):
        spec["compute"] = target = _merged(azure_file(found[0])[0], found[1])
        if str(target.get("type")).lower() == "amlcompute" and not target.get("min_instances"):
            # What Azure ML makes of such a file. Written in a spec, a cluster has one node.
            target.setdefault("max_instances", 4)
    for key in ("sweep", "train"):
        if found := _reference(spec.get(key), folder):
            path, own = found
            written = azure_file(path)[0]
            kind = str(written.get("type")).lower()
            if not {"command", "trial"} & {*written} and kind not in (PIPELINE, *ONLY_ON_AZURE):
                spec[key] = _merged(written, own)
            elif key == "train" and kind == PIPELINE:
                spec[key] = own | {"file": str(path)}
            elif key == "train":
                _include_job(spec, path, own)
            else:
                if (sweep := _sweep(_job_in(path))) is None:
                    raise UsageError(f"sweep names {path.name}, which is not a sweep.", "Name it in train.")
                spec["sweep"] = _merged(sweep, own)
                spec["train"] = spec.get("train") or {"file": str(path)}


def _reference(given: Any, folder: Path) -> tuple[Path, Fields] | None:
    """The file, and the keys that stand beside it."""
    if isinstance(given, str) and given.startswith("file:"):
        return folder / given.removeprefix("file:").strip(), {}
    if isinstance(given, dict) and isinstance(given.get("file"), str):
        return folder / given["file"], {key: value for key, value in given.items() if key != "file"}
    return None


def _merged(base: Any, own: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(own, dict)) or own.get(
        "type", base.get("type")
    ) != base.get("type"):
        return own
    return base | {key: _merged(base.get(key), value) for key, value in own.items()}


def _job_in(path: Path) -> JobFile:
    written = azure_file(path)[0]
    # A component's data has no path until a run gives it one.
    unbound = [
        f"inputs.{name}.path=azureml:the-training-part"
        for name, each in (ports(written, "inputs") if is_component(written) else {}).items()
        if isinstance(each, dict) and not (takes_a_value(each) or each.get("optional"))
    ]
    loaded = load_job_file(path, unbound)
    if loaded.job is None:
        raise UsageError(
            f"{path.name} is a {ONLY_ON_AZURE.get(loaded.type, PIPELINE)} job, and a spec takes only a "
            "command or a sweep, or in train a pipeline.",
            "`retrainer job submit` runs it by itself.",
        )
    return loaded.job


def _sweep(job: JobFile) -> Fields | None:
    if job.conditional:
        raise UsageError(
            f"search_space.{job.conditional[0]} has a distribution inside a choice, which no spec can draw.",
            "List the values, or use `retrainer job submit --workspace azure`.",
        )
    return job.sweep.model_dump(include=set(SWEEP_KEYS), exclude_none=True) if job.sweep else None


def _include_job(spec: Fields, path: Path, own: Fields) -> None:
    job = _job_in(path)
    runs, target = job.runs, (job.compute or "").removeprefix("azureml:")
    data = _data_input(job, path.name, own.pop("data_input", None), own.get("inputs") or {})
    # The training job runs before the sweep, with a middling value of each searched input.
    searched = {
        name: space.values[0] if space.values else quantile(space, 0.5)
        for name, space in (job.sweep.search_space.items() if job.sweep else ())
    }
    train = {
        "code": runs.code and str(runs.code),
        "command": _command(job, data),
        "inputs": {
            _in_a_spec(job, name): value for name, value in (searched | job.values).items() if name != data
        },
        "environment_variables": runs.environment_variables,
        "resources": job.machines.model_dump(exclude_defaults=True),
        "distribution": runs.distribution,
        "queue_settings": runs.queue_settings or getattr(job, "queue_settings", None),
        "identity": job.identity,
        "limits": {"timeout": job.timeout},
    }
    spec["train"] = _merged(train, own)
    sections = {
        "environment": runs.environment and runs.environment.model_dump(mode="json", exclude_defaults=True),
        "compute": f"azureml:{target}" if target not in ("", "serverless", "local") else None,
        "sweep": _sweep(job),
    }
    spec |= {key: section for key, section in sections.items() if spec.get(key) is None}
    spec["tags"] = _merged({key: text or "" for key, text in job.tags.items()}, spec.get("tags") or {})


def _in_a_spec(job: JobFile, name: str) -> str:
    """A spec's inputs have no hyphens. One whose new name is taken keeps its own, and is refused."""
    return name if (plain := name.replace("-", "_")) in {*job.inputs, *job.space} else plain


def _data_input(job: JobFile, file: str, named: Any, values: Any) -> str | None:
    """The input that gets the training part. `values` holds the inputs that the spec sets."""
    if named is not None and str(named) not in job.inputs:
        raise UsageError(
            f"train.data_input is {named!r}, which {file} lacks.", nearest(str(named), job.inputs)
        )
    paths = [name for name in job.data if not (isinstance(values, dict) and name in values)]
    chosen = named or ("data" if "data" in job.inputs else paths[0] if len(paths) == 1 else None)
    if paths and chosen is None:
        raise UsageError(
            f"{file} has the data inputs {listed(paths)}, and only one can be the training part.",
            f"Name it: train: {{file: {file}, data_input: {paths[0]}}}",
        )
    if others := [name for name in paths if name != chosen]:
        raise UsageError(
            f"{file} also reads {listed(others)}, but a run tracks only the data in data.path.",
            "Put those files in the code folder, and give their paths there as text in train.inputs.",
        )
    return str(chosen) if chosen else None


def _command(job: JobFile, data: str | None) -> str:
    """In a spec's terms. What a spec has no placeholder for becomes a variable."""
    used = dict.fromkeys(placeholders(job.script))
    outputs = [name for name in job.outputs if f"outputs.{name}" in used and f"outputs.{name}" != CHECKPOINTS]
    models = [name for name in outputs if name == "model" or job.outputs[name].type.endswith("_model")]
    likely = [name for name in outputs if "model" in name.lower()] or (outputs if len(outputs) == 1 else [])
    model = next((name for name in (*models, *likely) if job.outputs[name].type != "uri_file"), None)
    renamed = {f"inputs.{name}": f"inputs.{_in_a_spec(job, name)}" for name in job.values}
    renamed |= {f"inputs.{data}": "inputs.data", f"outputs.{model}": "outputs.model"}
    variables, set_up = {"name": "MLFLOW_RUN_ID"}, []
    if data and f"inputs.{data}" in used and data in job.data and job.inputs[data].type != "uri_file":
        variables[f"inputs.{data}"] = "RETRAINER_DATA"
        set_up.append('RETRAINER_DATA=$(dirname "${{inputs.data}}")')
    for number, name in enumerate(each for each in outputs if each != model):
        variables[f"outputs.{name}"] = variable = f"RETRAINER_OUTPUT_{number}"
        folder = "outputs" if job.outputs[name].type == "uri_file" else f"outputs/{name}"
        set_up.append(f'mkdir -p {shlex.quote(folder)}; {variable}="$PWD/outputs/{name}"')
    text = PLACEHOLDER.sub(
        lambda match: f"${{{{{renamed.get(match[1], match[1].replace('search_space.', 'inputs.'))}}}}}",
        shell_script(job.script, variables.get),
    )
    return "; ".join([*set_up, text])
