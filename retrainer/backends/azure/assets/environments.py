"""Environment versions: one for each content, or one that exists, pinned to its exact version."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from azure.ai.ml import MLClient, entities

from retrainer.backends.azure.assets.environment_definitions import EnvironmentDefinition
from retrainer.backends.azure.client.blobs import Blobs, folder_of
from retrainer.backends.azure.client.session import Session
from retrainer.core.code.snapshot import copy_code
from retrainer.core.errors import UsageError
from retrainer.core.records import Environment, Packages
from retrainer.core.spec import Spec
from retrainer.core.spec.references import Reference

# Azure builds a version's image once, so the version stands for all that the image holds.
WHOLE = "(environment)"


def environment_name(spec: Spec) -> str:
    return spec.environment.name or f"retrainer-{spec.name}"


def record_of(spec: Spec, definition: EnvironmentDefinition, *, reused: bool) -> Environment:
    return Environment(
        version=definition.version,
        built=True,
        packages=definition.packages,
        python=definition.python,
        resolved=definition.pins | {WHOLE: definition.version},
        reused=reused,
        reference=str(Reference(environment_name(spec), definition.version)),
    )


def record_of_existing(reference: Reference) -> Environment:
    return Environment(
        version=f"{reference.name}:{reference.version}",
        built=True,
        packages=Packages(),
        python="",
        resolved={WHOLE: str(reference)},
        reference=str(reference),
    )


def preview(session: Session, spec: Spec, definition: EnvironmentDefinition) -> Environment:
    name = environment_name(spec)
    found = session.find(
        f"read the environment {name}", lambda c: c.environments.get(name, definition.version)
    )
    return record_of(spec, definition, reused=found is not None)


def ensure(session: Session, spec: Spec, definition: EnvironmentDefinition) -> Environment:
    record = preview(session, spec, definition)
    if record.reused:
        return record
    wanted = entities.Environment(
        name=environment_name(spec),
        version=definition.version,
        description=spec.environment.description,
        tags=spec.tags | spec.environment.tags,
        image=definition.image,
        conda_file=definition.conda_file,
        build=_uploaded_context(Blobs(session), spec, definition),
    )
    session.create(
        f"create the environment {wanted.name}",
        lambda client: client.environments.create_or_update(wanted),
        exists=lambda: preview(session, spec, definition).reused,
    )
    return record


def resolve(session: Session, reference: Reference) -> tuple[Environment, list[str]]:
    """The version that the reference means now, and the names that may tell its CUDA version."""

    def read(client: MLClient) -> Any:
        source = session.new_client(registry_name=reference.registry) if reference.registry else client
        return source.environments.get(
            reference.name, reference.version, None if reference.version else "latest"
        )

    found = session.find(f"read the environment {reference}", read)
    if found is None:
        raise UsageError(
            f"There is no environment {reference}.",
            "Studio's Environments page lists them. A curated one is written "
            "azureml://registries/azureml/environments/sklearn-1.5/labels/latest.",
        )
    exact = record_of_existing(replace(reference, version=found.version))
    return exact, [reference.name, found.image or "", str(found.conda_file or "")]


def _uploaded_context(
    blobs: Blobs, spec: Spec, definition: EnvironmentDefinition
) -> entities.BuildContext | None:
    if definition.context is None:
        return None
    folder = folder_of(spec.name) / f"contexts/{definition.context.version}"
    with tempfile.TemporaryDirectory() as scratch:
        copy_code(definition.context, Path(scratch))
        blobs.upload_all(folder, {name: Path(scratch, name) for name in definition.context.files})
    return entities.BuildContext(path=blobs.url(folder / ""), dockerfile_path=definition.dockerfile)
