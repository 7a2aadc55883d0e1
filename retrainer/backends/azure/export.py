"""Writes a spec as plain Azure ML files. It needs no login."""

import json
import shutil
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from retrainer.backends.azure.assets import environments
from retrainer.backends.azure.assets.environment_definitions import definition_for, with_decoder
from retrainer.backends.azure.documents import Document, as_yaml, candidates_by_name
from retrainer.backends.azure.provisioning.definition import CREATABLE, compute_document, intended_compute
from retrainer.backends.azure.service_limits import check_offline
from retrainer.backends.azure.submission.autolog_shim import keep_to_one_run, run_notices
from retrainer.backends.azure.submission.job_yaml import TABLE_INPUT, job_document
from retrainer.core.base.atomic_files import replacing
from retrainer.core.base.hashing import digest, file_digest
from retrainer.core.code.snapshot import code_for
from retrainer.core.data.checks import check_data
from retrainer.core.data.local_table import LocalTable
from retrainer.core.data.positive_class import with_stakes
from retrainer.core.data.preparation import (
    options_for,
    preparation_of,
    task_for,
    unread_dataset,
    version_of,
)
from retrainer.core.errors import UsageError
from retrainer.core.jobs.budget import with_limits
from retrainer.core.jobs.kinds.sweep import sweep_request
from retrainer.core.jobs.kinds.train import training_request, uses_gpu
from retrainer.core.lifecycle.preflight import check_against_data, check_spec
from retrainer.core.records import Code, Dataset, Environment, JobRequest
from retrainer.core.spec import Spec
from retrainer.core.spec.references import datastore_path, environment_reference
from retrainer.programs.common.files import SCHEMA_FILE, TRAIN_FILE
from retrainer.programs.dataset.column_roles import assign_roles
from retrainer.programs.reader.parts import is_single, parts_of


@dataclass
class Export:
    documents: dict[str, Document] = field(default_factory=dict)
    # Named by their content, so a second export replaces none of them.
    copies: dict[str, Path] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def include(self, kind: str, code: Code) -> str | None:
        folder = f"{kind}-{code.version}"
        self.copies |= {f"{folder}/{name}": path for name, path in code.files.items()}
        return folder if code.files else None


def export(spec: Spec, folder: Path, *, replace: bool) -> Export:
    if spec.train.file:
        raise UsageError(
            f"{spec.train.file.name} is already Azure ML's file.", "Submit it with `az ml job create`."
        )
    if spec.forecasting:
        raise UsageError("A forecast cannot be exported.", "Train it with `retrainer run --workspace azure`.")
    check_spec(spec)
    check_offline(spec)
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is not a folder.", "Name a new or an empty one.")
    for source in (
        spec.train.code,
        spec.environment.build and spec.environment.build.path,
        *spec.data_paths,
    ):
        if source and folder.resolve().is_relative_to(source.resolve()):
            raise UsageError(
                f"{folder} is inside {source}, which the next run would then see as changed.",
                "Name a folder outside it.",
            )
    with tempfile.TemporaryDirectory() as scratch:
        made = _assembled(spec, Path(scratch))
        for name, document in made.documents.items():
            Path(scratch, name).write_text(as_yaml(document), encoding="utf-8")
        files = made.copies | {name: Path(scratch, name) for name in made.documents}
        changed = [
            n for n in files if (folder / n).is_file() and file_digest(folder / n) != file_digest(files[n])
        ]
        if changed and not replace:
            raise UsageError(
                f"{folder / changed[0]} exists, and would change.", "Name another folder, or pass --force."
            )
        for name, source_file in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with replacing(folder / name) as temporary:
                shutil.copy(source_file, temporary)
    return made


def _assembled(spec: Spec, scratch: Path) -> Export:
    made, compute, code = Export(), intended_compute(spec), code_for(spec)
    data, sources = _data(spec, scratch, made)
    training = training_request(spec, data, code, _environment(spec, uses_gpu(spec, compute), made), compute)
    requests = {"train.yml": training} | (
        {"sweep.yml": sweep_request(spec, data, training)} if spec.sweep else {}
    )
    for name, asked in requests.items():
        request = with_limits(asked, spec)
        inputs = sources | _candidates(request, scratch, made)
        made.documents[name] = job_document(request, made.include("code", code), inputs)
        keep_to_one_run(made.documents[name], spec.train.code)
    made.notes += run_notices(spec.train.code)
    if compute.type in CREATABLE:
        made.documents["compute.yml"] = compute_document(spec)
        if not spec.compute.size:
            made.notes.append(
                f"compute.yml has the size {compute.size}, which a new subscription may not have. "
                "To choose another, set compute.size."
            )
    return made


def _candidates(request: JobRequest, scratch: Path, made: Export) -> dict[str, Document]:
    if not (table := candidates_by_name(request.sweep)):
        return {}
    name = f"candidates-{digest(table)}.json"
    made.copies[name] = scratch / name
    made.copies[name].write_text(json.dumps(table, indent=2), encoding="utf-8")
    return {TABLE_INPUT: {"type": "uri_file", "path": name}}


def _environment(spec: Spec, gpu: bool, made: Export) -> Environment:
    if reference := environment_reference(spec.environment.reference or ""):
        return environments.record_of_existing(reference)
    definition = definition_for(spec, gpu=gpu)
    if spec.train.bundled and not spec.data.is_local and definition.conda_file:
        # No job prepares this data, so the trainer reads it.
        definition = with_decoder(definition)
    document: Document = {"name": environments.environment_name(spec), "version": definition.version}
    if definition.context:
        document["build"] = {
            "path": made.include("build", definition.context),
            "dockerfile_path": definition.dockerfile,
        }
    else:
        document |= {"image": definition.image} | (
            {"conda_file": definition.conda_file} if definition.conda_file else {}
        )
    made.documents["environment.yml"] = document
    return environments.record_of(spec, definition, reused=False).model_copy(
        update={"reference": "file:environment.yml"}
    )


def _data(spec: Spec, scratch: Path, made: Export) -> tuple[Dataset, dict[str, Document]]:
    if spec.data.target is None:
        whole = spec.data.path
        assert whole is not None
        is_folder = not is_single(whole) if isinstance(whole, Path) else whole.endswith("/")
        if isinstance(whole, Path):
            root = f"data-{version_of(whole, whole=True)}"
            made.copies |= {f"{root}/{name}": part for name, part in parts_of(whole, whole=True).items()}
            whole = root if is_folder else f"{root}/{whole.name}"
        return unread_dataset(""), {
            "data": {"type": "uri_folder" if is_folder else "uri_file", "path": whole}
        }
    if isinstance(path := spec.data.path, Path):
        data = LocalTable(spec, None).prepare(path, scratch)
        data = with_stakes(spec, data)
        made.notes += [*check_data(spec, data, ()), *check_against_data(spec, data)]
        files = {"data": TRAIN_FILE} | ({"schema": SCHEMA_FILE} if spec.train.bundled else {})
        made.copies |= {f"data-{data.id}/{name}": scratch / name for name in files.values()}
        return data, {key: {"type": "uri_file", "path": f"data-{data.id}/{n}"} for key, n in files.items()}
    uri = str(spec.data.path)
    made.notes.append(f"The exported jobs read all of {uri} as one file: nothing is held out or dropped.")
    task = task_for(spec, None)
    if task is None and (spec.train.bundled or (spec.sweep and not spec.sweep.objective.primary_metric)):
        raise UsageError("Without a login, the task cannot be told from data in Azure.", "Set data.task.")
    # Enough of a dataset to write a command with. An unknown count of classes selects log loss.
    names = [
        spec.data.target,
        *filter(None, [spec.split.key, spec.split.time, spec.data.weight]),
        *spec.data.drop,
        *spec.data.types,
        "\0",
    ]
    options = options_for(spec, None)
    unread = unread_dataset(
        "", preparation_of(assign_roles(names, options), options), task or "classification"
    )
    is_folder = datastore_path(uri) is not None and uri.endswith("/")
    return with_stakes(spec, unread), {
        "data": {"type": "uri_folder" if is_folder else "uri_file", "path": uri}
    }
