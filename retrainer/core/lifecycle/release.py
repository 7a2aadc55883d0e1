"""Makes a version the champion of another workspace, which needs nothing of this one afterwards.

All that is copied is named by the model, and the version is added last. So a release can be repeated at any
point.
"""

import csv
import json
import shutil
import tempfile
from dataclasses import asdict
from pathlib import Path

from retrainer.core.base.atomic_files import replacing
from retrainer.core.base.events import Note, emit
from retrainer.core.base.hashing import digest, file_digest
from retrainer.core.code.needed_modules import holds_any
from retrainer.core.deploying.verification import Sample, sample_for
from retrainer.core.errors import UsageError
from retrainer.core.monitoring.assessment import expectation_of
from retrainer.core.monitoring.baseline import importance_of, usual_predictions
from retrainer.core.records import Lineage, ModelVersion, Release, Run, SplitAudit, original, version_from
from retrainer.core.records.formatting import describe_connection
from retrainer.core.records.results import RunResult
from retrainer.core.registry.rollback import follow_alias, restore
from retrainer.core.report.links import reports_folder
from retrainer.core.report.runs import runs_of
from retrainer.core.spec import Spec
from retrainer.core.workspace.protocols import Workspace
from retrainer.core.workspace.state_folder import connection_for, home_beside
from retrainer.programs.checks.odd_cells import NEARLY_ALL
from retrainer.programs.common.files import HOLDOUT_FILE, SAMPLE_FILE, SCHEMA_FILE

_REPORT_FILE = "report.html"
# A registry's own records of a version, and what loading a model leaves behind.
_NOT_THE_MODEL = shutil.ignore_patterns("retrainer-*.json", "__pycache__")


def release(
    source: Workspace, spec: Spec, target: Workspace, to: Spec, number: int | None, run: Run
) -> tuple[ModelVersion, bool]:
    """The target's champion afterwards. False if it was this model already."""
    version = _chosen(source, spec, number)
    model = version.lineage
    assert model is not None
    if any(
        (each.created, each.lineage) == (version.created, model) for each in target.models.versions(to.name)
    ):
        raise UsageError(f"{to.file.name} has the same name and workspace.", "Give it another of either.")
    follow_alias(target, to.name)
    files = source.models.fetch(version)
    # The model's own file has a random id, so two workspaces that name a job alike give two names here.
    origin = model.release.source if model.release else model.source
    name = f"{to.name}-release-{digest([origin, file_digest(files / 'MLmodel')])}-1"
    versions = target.models.versions(to.name)
    with tempfile.TemporaryDirectory() as scratch:
        (parts := Path(scratch, "parts")).mkdir()
        _copy_report(spec, model, to, name, parts)
        if earlier := version_from(name, versions):
            assert earlier.lineage is not None
            # This completes a registration that a crash cut short.
            target.models.add(to.name, earlier.lineage, after=None)
            return restore(target, earlier, versions, "released again")
        lineage = _travelling(source, spec, version, name, parts, run)
        copy = shutil.copytree(files, Path(scratch, "model"), ignore=_NOT_THE_MODEL)
        lineage = target.resources.receive(to, lineage, copy, parts)
    lineage = lineage.model_copy(update={"tags": model.tags | to.tags})
    return target.models.add(to.name, lineage, after=versions[-1].version if versions else None), True


def _chosen(workspace: Workspace, spec: Spec, number: int | None) -> ModelVersion:
    follow_alias(workspace, spec.name)
    versions = workspace.models.versions(spec.name)
    if not (found := [each for each in versions if number in (None, each.version)]):
        what = "registered model yet" if number is None else f"version {number}"
        raise UsageError(f"{spec.name} has no {what}.", "`retrainer model list` shows the versions.")
    if (version := original(found[-1], versions)).lineage is None:
        raise UsageError(
            f"retrainer did not register version {version.version}, so its environment is unknown.",
            "Choose another with --version.",
        )
    return version


def _travelling(
    workspace: Workspace, spec: Spec, version: ModelVersion, name: str, parts: Path, run: Run
) -> Lineage:
    """The lineage less all that points into this workspace. Writes the parts that stand in for its data."""
    model, skill, data = version.lineage, None, {}
    assert model is not None
    if model.data.task:
        _write_sample(workspace, spec, version, parts, run)
        expected = expectation_of(workspace.resources, model)
        skill = expected.skill if expected else None
    if profile := model.data.profile:
        # Those are hashes of rows.
        data["profile"] = profile.model_copy(
            update={"checkpoints": {}, "digest": None, "sketch": (), "witnesses": SplitAudit()}
        )
    origin = Release(
        name=spec.name,
        version=version.version,
        workspace=describe_connection(connection_for(spec)) if spec.workspace != "local" else "local",
        source=model.release.source if model.release else model.source,
        importance=importance_of(workspace.jobs, model),
        predictions=usual_predictions(workspace.jobs, model),
    )
    unlinked = {
        "id": name,
        "uri": "",
        "job": "",
        "new_rows": None,
        "taken": None,
        "warnings": (),
        "notes": (),
    }
    gone = {"jobs": (), "run_id": None, "refitted_by": None, "follows": None, "flow_run": "", "spec": ""}
    own = {"source": name, "release": origin, "skill": skill, "by_hand": True}
    return model.model_copy(update=gone | own | {"data": model.data.model_copy(update=unlinked | data)})


def _write_sample(workspace: Workspace, spec: Spec, version: ModelVersion, parts: Path, run: Run) -> None:
    """The held-out rows that a rollout checks, with only the model's inputs, and no label."""
    model = version.lineage
    assert model is not None
    (parts / SCHEMA_FILE).write_text(workspace.resources.schema(model.data), encoding="utf-8")
    rule = model.data.preparation.rule
    # A script's model may take any column that it was offered, identifiers too.
    identifiers = {*model.data.unused, *(rule.columns if rule.by_key else ())}
    unused = identifiers if model.trainer else set()
    sample = sample_for(workspace, spec, model, run).of_columns(set(model.data.features) - unused)
    profiles = model.data.profile.columns if model.data.profile else {}
    dates = {name for name, each in profiles.items() if each.type == "date"}
    sample = sample.masking(_ignored_columns(workspace, version, sample, identifiers), dates)
    (parts / SAMPLE_FILE).write_text(json.dumps(asdict(sample)), encoding="utf-8")
    # Monitoring reads this to see whether its key names one row.
    with (parts / HOLDOUT_FILE).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([sample.columns, *sample.rows])


def _ignored_columns(
    workspace: Workspace, version: ModelVersion, sample: Sample, identifiers: set[str]
) -> set[str]:
    """Those that a model may insist on, though no answer depends on their values."""
    model, files = version.lineage, workspace.models.fetch(version)
    assert model is not None
    rises, profiles = (
        importance_of(workspace.jobs, model),
        model.data.profile.columns if model.data.profile else {},
    )
    found = {name for name in identifiers if not rises.get(name)}
    for place, name in enumerate(sample.columns):
        if rises.get(name) == 0 and name in profiles and profiles[name].type == "text":
            # A model may refuse a category that it has not seen, unless most values are such.
            is_open = sum(profiles[name].shares.values()) < NEARLY_ALL
            if is_open or not holds_any(files, {str(row[place]) for row in sample.rows if row[place]}):
                found.add(name)
    return found


def _copy_report(spec: Spec, model: Lineage, to: Spec, name: str, parts: Path) -> None:
    """Into the target's storage, and among its reports on this machine."""
    home, judged = home_beside(spec.file), model.judged.source
    runs = [
        each for each in runs_of(home, spec.name) if isinstance(each, RunResult) and each.source == judged
    ]
    folders = [each.report.parent.name for each in runs if each.outcome != "unchanged"] or [model.source]
    if not (report := reports_folder(home, spec.name) / folders[-1] / _REPORT_FILE).is_file():
        emit(Note("The model's report is not on this machine, so the release goes without it."))
        return
    shutil.copyfile(report, parts / _REPORT_FILE)
    (folder := reports_folder(home_beside(to.file), to.name) / name).mkdir(parents=True, exist_ok=True)
    with replacing(folder / _REPORT_FILE) as draft:
        shutil.copyfile(report, draft)
