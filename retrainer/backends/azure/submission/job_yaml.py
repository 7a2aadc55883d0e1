"""A job as Azure ML's YAML document. A run submits it, and `export` writes it."""

from collections.abc import Mapping

from retrainer.backends.azure.documents import Document, candidates_by_name
from retrainer.backends.azure.provisioning.definition import CREATABLE
from retrainer.backends.azure.submission.command_quoting import command_for, sent_value
from retrainer.core.jobs.attempts import keeps_checkpoints
from retrainer.core.records import JobRequest, SweepRequest
from retrainer.core.spec.sections.sweep import Distribution
from retrainer.programs.training.catalog.candidates import CANDIDATE

# The job's input that holds what each name stands for, as JSON.
TABLE_INPUT = "candidates"


def job_document(request: JobRequest, code: str | None, sources: Mapping[str, Document]) -> Document:
    """`sources` holds the type and path of each of the request's assets, and of any table of candidates."""
    request = with_short_names(request)
    compute, fields = request.compute, request.fields
    command = command_for(request)
    resources = {"instance_count": 1} | fields.get("resources", {})
    queue = dict(fields.get("queue_settings", {}))
    if compute.type == "serverless":
        resources |= {"instance_type": compute.size} if compute.size else {}
        queue |= {"job_tier": "spot"} if compute.spot else {}
    elif compute.type in CREATABLE:
        resources.pop("instance_type", None)
    variables = {"PYTHONUNBUFFERED": "1", "MLFLOW_DISABLE_TELEMETRY": "true"}
    execution = {
        "command": command.text,
        "code": code,
        "environment": request.environment.reference,
        "environment_variables": variables | request.environment_variables | command.variables,
        "resources": resources,
        "distribution": fields.get("distribution"),
    }
    document: Document = {
        "type": "sweep" if request.sweep else "command",
        "experiment_name": request.pipeline,
        "tags": request.tags,
        # Serverless is the absence of a target.
        "compute": None if compute.type == "serverless" else f"azureml:{compute.name}",
        "queue_settings": queue,
        "identity": fields.get("identity"),
        "inputs": {name: {"mode": "download"} | source for name, source in sources.items()} | command.inputs,
    }
    if keeps_checkpoints(request):
        # Mounted, since a node that is taken back uploads nothing.
        document["outputs"] = {"checkpoints": {"type": "uri_folder", "mode": "rw_mount"}}
    if request.bundled and "images" in request.assets:
        # Our jobs add pictures and their features to it, and only an output can be written.
        document.setdefault("outputs", {})["images"] = document["inputs"].pop("images") | {"mode": "rw_mount"}
        execution["command"] = command.text.replace("${{inputs.images}}", "${{outputs.images}}")
    assert request.timeout is not None
    if request.sweep:
        document |= _sweep(request.sweep, request.timeout) | {
            "resources": resources,
            "trial": _given(execution),
        }
    else:
        document |= execution | {"limits": {"timeout": int(request.timeout)}}
    return _given(document)


def _sweep(sweep: SweepRequest, trial_timeout: float) -> Document:
    assert sweep.timeout is not None
    sampling: Document = {"type": sweep.sampling}
    if sweep.sampling in ("random", "sobol"):
        sampling = {"type": "random", "seed": sweep.seed, "rule": sweep.sampling}
    return {
        "sampling_algorithm": sampling,
        "early_termination": sweep.policy and sweep.policy.model_dump(exclude_none=True),
        "search_space": {name: _distribution(each) for name, each in sweep.search_space.items()},
        "objective": {"primary_metric": sweep.metric, "goal": sweep.goal},
        "limits": {
            "max_total_trials": sweep.max_total_trials,
            "max_concurrent_trials": min(sweep.max_concurrent_trials, sweep.max_total_trials),
            "timeout": int(sweep.timeout),
            "trial_timeout": int(trial_timeout),
        },
    }


def _distribution(distribution: Distribution) -> Document:
    if distribution.values:
        return {"type": "choice", "values": [sent_value(value) for value in distribution.values]}
    fields = distribution.model_dump(exclude_none=True)
    if distribution.q and distribution.q.is_integer():
        fields["q"] = int(distribution.q)
    return fields


def _given(document: Document) -> Document:
    return {key: value for key, value in document.items() if value}


def with_short_names(request: JobRequest) -> JobRequest:
    """The request as it is sent. Its trials choose among the names, and look them up in the table."""
    if not (request.sweep and (names := tuple(candidates_by_name(request.sweep)))):
        return request
    space = {CANDIDATE: Distribution(type="choice", values=names)}
    return request.model_copy(
        update={
            "sweep": request.sweep.model_copy(update={"search_space": space}),
            "command": f"{request.command} --{TABLE_INPUT}=${{{{inputs.{TABLE_INPUT}}}}}",
        }
    )
