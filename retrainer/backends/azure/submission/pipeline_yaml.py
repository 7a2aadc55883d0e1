"""A spec's pipeline as one Azure ML pipeline job. A nested pipeline's steps stand beside the others."""

import re
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any

from retrainer.backends.azure.documents import OUTPUTS, Document, node_name
from retrainer.backends.azure.submission.autolog_shim import keep_to_one_run
from retrainer.backends.azure.submission.job_yaml import job_document
from retrainer.core.records import JobRequest
from retrainer.core.records.jobs import COLLECTING_STEP, StepRequest
from retrainer.core.spec.commands import PLACEHOLDER

_DATA = "${{parent.inputs.data}}"
_OF_A_COMPONENT = ("command", "code", "environment", "environment_variables", "distribution", "resources")


def pipeline_document(
    request: JobRequest, code: Callable[[str], str | None], data: Document, collected: str
) -> Document:
    """`code` gives the folder of a version. The model is copied to outputs/model under `collected`."""
    graph = request.graph
    assert graph is not None
    assert graph.model is not None

    def node(step: StepRequest) -> Document:
        links = {
            name: f"${{{{parent.jobs.{node_name(s)}.outputs.{key}}}}}"
            for name, (s, key) in step.links.items()
        }
        if step.written is not None:
            return dict(_bound(step.written, {f"links.{key}": each for key, each in links.items()}))
        types = {name: graph.steps[s].request.outputs[key] for name, (s, key) in step.links.items()}
        types |= dict.fromkeys(step.data, str(data["type"]))
        own = step.request.model_copy(update={"assets": step.data_assets(request)})
        inputs = links | dict.fromkeys(step.data, _DATA)
        job = job_document(own, folder := code(own.code), {})
        keep_to_one_run(job, Path(folder) if folder else None)
        return _node(job, step, types, inputs)

    # Azure knows where a step's output is, also a reused step's or a best trial's, and we cannot ask it.
    copying = request.model_copy(
        update={
            "command": f"mkdir -p ${{{{outputs.copy}}}}/{OUTPUTS}/model && "
            f"cp -R ${{{{inputs.model}}}}/. ${{{{outputs.copy}}}}/{OUTPUTS}/model",
            "step": graph.steps[graph.model[0]].request.step,
            "code": "",
            "inputs": {},
            "outputs": {"copy": "uri_folder"},
        }
    )
    last = node(StepRequest(request=copying, links={"model": graph.model}, deterministic=False))
    last["outputs"] = {"copy": "${{parent.outputs.model}}"}
    target = "serverless" if request.compute.type == "serverless" else request.compute.name
    return {
        "type": "pipeline",
        "experiment_name": request.pipeline,
        "settings": {
            "default_compute": f"azureml:{target}",
            "force_rerun": graph.force_rerun,
            "continue_on_step_failure": graph.continue_on_step_failure,
        },
        "inputs": {"data": data | {"mode": "download"}},
        "outputs": {"model": {"type": "uri_folder", "path": collected, "mode": "upload"}},
        "jobs": {node_name(name): node(each) for name, each in graph.steps.items()} | {COLLECTING_STEP: last},
    }


def _node(job: Document, step: StepRequest, types: dict[str, str], linked: dict[str, str]) -> Document:
    """`job` is the step as a job by itself. Its outputs have no path and no name, so none is registered."""
    runs, values = job.pop("trial", job), job.pop("inputs", {})
    component = {key: runs.pop(key) for key in _OF_A_COMPONENT if key in runs}
    # A component knows nothing of a sweep, and takes each drawn value as an input.
    component["command"] = re.sub(r"\$\{\{search_space\.", "${{inputs.", component["command"])
    drawn = {name: _type_of(each) for name, each in job.get("search_space", {}).items()}
    declared = types | dict.fromkeys(values, "string") | drawn
    component |= {
        "type": "command",
        "is_deterministic": step.deterministic,
        "inputs": {name: {"type": kind} for name, kind in declared.items()},
        "outputs": {name: {"type": kind} for name, kind in step.request.outputs.items()},
    }
    own = {key: each for key, each in job.items() if key not in ("experiment_name", "tags")}
    if "search_space" in job:
        component["command"] = _exports(component.pop("environment_variables")) + component["command"]
    else:
        own |= {key: component.pop(key) for key in ("environment_variables", "resources")}
    return (
        {"compute": "azureml:serverless"}
        | own
        | {
            "trial" if "search_space" in job else "component": component,
            "inputs": linked | {name: str(each) for name, each in values.items()},
        }
    )


def _exports(variables: dict[str, str]) -> str:
    """A sweep step has nowhere to put variables: the SDK drops a component's."""
    return "".join(f"export {name}={shlex.quote(value)}; " for name, value in variables.items())


def _type_of(distribution: Document) -> str:
    drawn = distribution.get("values") or [0 if distribution["type"] == "randint" else 0.5]
    if any(isinstance(each, str) for each in drawn):
        return "string"
    return "integer" if all(isinstance(each, int) for each in drawn) else "number"


def _bound(written: Any, links: dict[str, str]) -> Any:
    if isinstance(written, dict):
        return {key: _bound(each, links) for key, each in written.items()}
    found = PLACEHOLDER.fullmatch(written) if isinstance(written, str) else None
    return (links | {"data": _DATA}).get(found[1], written) if found else written
