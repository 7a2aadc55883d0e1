"""Reclaims disk. What a version, a waiting challenger, a running job or the latest run needs stays."""

import math
import shutil
import sqlite3
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from retrainer.backends.local.envs.resolve import environment_versions
from retrainer.backends.local.state.checksums import is_whole, unseal
from retrainer.backends.local.state.job_folder import JobFolder
from retrainer.backends.local.state.layout import Layout
from retrainer.backends.local.state.locks import is_held, locked
from retrainer.backends.local.state.model_folder import LINEAGE_FILE, ModelFolder, spec_name_of
from retrainer.backends.local.state.packing import LEAST_BYTES, pack, unused_chunks
from retrainer.backends.local.workspace import IN_USE_LOCK, LocalWorkspace
from retrainer.core.base.atomic_files import files_under
from retrainer.core.base.damage import note_once, passing_over
from retrainer.core.errors import DamagedFileError, RetrainerError
from retrainer.core.new_rows.job_tags import ACCEPTED_TAG, FLAGGED_TAG
from retrainer.core.records import Job, Record
from retrainer.core.records.jobs import JOB_FILE, winner
from retrainer.core.registry.candidates import candidates
from retrainer.core.report.writing import latest_result
from retrainer.core.workspace.state_folder import MARKER_FILE
from retrainer.core.workspace.store import OPTIONS_FILE, Key
from retrainer.programs.common.files import PATHS_FILE
from retrainer.programs.portable.cells.images import STORED_NAME
from retrainer.programs.portable.weights import PACKAGE_PREFIX

_JOB_OUTPUT = "job output"
_OLD_DATA = "older data, packed"
_FEATURES_SECONDS = 30 * 86_400


class Garbage(Record):
    kind: str
    path: Path
    bytes: int


def collect(workspace: LocalWorkspace, *, dry_run: bool, seconds: float = math.inf) -> list[Garbage]:
    """After `seconds` of packing, it leaves the other files for the next time."""
    layout = workspace.layout
    if not (layout.home / MARKER_FILE).exists():
        return []
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(layout.lock(IN_USE_LOCK), wait=False))
        except BlockingIOError:
            raise RetrainerError("A run is using this workspace.", "Run gc when it has ended.") from None
        found = [Garbage(kind=kind, path=path, bytes=_size(path)) for kind, path in _unneeded(workspace)]
        for garbage in () if dry_run else (each for each in found if each.kind != _OLD_DATA):
            _remove(layout, garbage)
        if dry_run:
            return found
        with passing_over(layout.packed, "Until then gc keeps every chunk."):
            for chunk in unused_chunks(layout):
                found.append(Garbage(kind="packed data", path=chunk, bytes=_size(chunk)))
                chunk.unlink()
        done = [each for each in found if each.kind != _OLD_DATA]
        # Last, and only as far as there is room for it.
        with suppress(OSError):
            deadline = time.monotonic() + seconds
            for each in (each for each in found if each.kind == _OLD_DATA):
                done.append(each.model_copy(update={"bytes": each.bytes - pack(layout, each.path)}))
                if time.monotonic() > deadline:
                    break
    return done


def _unneeded(workspace: LocalWorkspace) -> Iterator[tuple[str, Path]]:
    layout = workspace.layout
    # First, since removing these frees the space that the rest may need.
    yield from (("unfinished write", path) for path in layout.staging.glob("*"))
    jobs = workspace.jobs.list()
    try:
        lineages = [each.lineage() for each in _model_folders(workspace, {job.pipeline for job in jobs})]
    except DamagedFileError as error:
        note_once(f"{error.summary} Until then gc cannot tell what that version needs, and keeps everything.")
        return
    # The newest that was approved too, in case a crash kept it from being registered.
    newest = (
        each
        for folder in layout.stored(Key("approvals", "")).glob("*/")
        for each in candidates(workspace.store, folder.name)[-1:]
    )
    lineages += [each.lineage for each in newest if each.decision is None or each.decision.approved]
    active = {
        job.name for job in jobs if not job.finished or _has_processes(JobFolder(layout.jobs / job.name))
    }
    needed = active | _recent(layout, jobs)
    # An older pipeline's steps are not needed, since its own job holds the model.
    needed |= {step.job for job in jobs if job.name in needed for step in job.steps if step.job}
    needed |= {name for lineage in lineages for name in lineage.jobs}
    # These hold the only other copy of each model.
    savers = {name for each in lineages for name in (each.source, each.refit_of, each.refitted_by) if name}
    # `model retrain` fits an ensemble from what its trials kept.
    savers |= {member.trial for each in lineages if each.ensemble for member in each.ensemble.members}
    needed |= savers | {name.rpartition("_")[0] for name in savers}
    # A running job may be scoring a trial whose sweep is otherwise unneeded.
    in_hand = {
        asset.id for name in active for asset in JobFolder(layout.jobs / name).request().assets.values()
    }
    needed |= {name.rpartition("_")[0] for name in in_hand} | in_hand
    keep = {item for each in lineages for item in (each.data.version, each.data.id, each.code)}
    keep |= {version for each in lineages for version in environment_versions(each.environment)}
    saved_in = set(map(layout.job, savers))
    for job in jobs:
        folder = JobFolder(layout.jobs / job.name)
        request = folder.request()
        if job.step == JOB_FILE and job.name not in active:
            # A job file's outputs are its results, which nothing else holds.
            continue
        if job.name in needed:
            keep |= {request.code, request.parts.get("data", ""), *environment_versions(request.environment)}
            for asset in request.assets.values():
                keep |= {asset.id.partition("/")[0], Path(asset.id).parent.name}
            for step in request.step_requests:
                keep |= {step.code, *environment_versions(step.environment)}
                keep |= {asset.id.partition("/")[0] for asset in step.assets.values()}
            keep |= {request.checkpoints} if job.status != "completed" else set()
        # Later checks read which rows were flagged or accepted.
        if job.name in active or job.tags.keys() & {FLAGGED_TAG, ACCEPTED_TAG}:
            continue
        best = winner(job.trials, request.sweep) if request.sweep else None
        kept = {folder.path, *saved_in, layout.job(best.name) if best else None}
        for each in folder.with_trials():
            paths = [each.work, each.inputs]
            if job.name not in needed or each.path not in kept:
                paths.append(each.outputs)
            kind = _JOB_OUTPUT if job.name not in needed else "trial output"
            yield from ((kind, path) for path in paths if path.exists())
    stores = {
        "data version": layout.data,
        "dataset": layout.datasets,
        "code": layout.code,
        "inferred requirements": layout.inferences,
        "checkpoints": layout.checkpoints,
        "environment": layout.environments,
    }
    for kind, store in stores.items():
        yield from ((kind, path) for path in store.glob("*") if path.is_dir() and path.name not in keep)
    yield from _unneeded_pictures(layout, keep)
    yield from (
        (_OLD_DATA, file) for file in _cold_files(layout, keep - _needed_soon(workspace, jobs, active))
    )
    # By their exact shape, since a state folder may have held a folder of that name before it was claimed.
    for file in layout.stored(Key("records", "")).glob(f"*/{'[0-9a-f]' * 16}/{OPTIONS_FILE}"):
        if file.parent.name not in keep:
            yield "job options", file.parent


def _needed_soon(workspace: LocalWorkspace, jobs: list[Job], active: set[str]) -> set[str]:
    """The data of the jobs that are going, and each champion's, against which its next run is checked."""
    requests = [JobFolder(workspace.layout.jobs / name).request() for name in active]
    requests += [step for each in requests for step in each.step_requests]
    found = {asset.id.partition("/")[0] for each in requests for asset in each.assets.values()}
    for name in {job.pipeline for job in jobs}:
        with suppress(sqlite3.Error, RetrainerError, OSError):
            found |= {each.lineage.data.id for each in workspace.models.versions(name)[-1:] if each.lineage}
    return found


def _cold_files(layout: Layout, names: set[Any]) -> Iterator[Path]:
    """The large files of these versions and datasets. A snapshot is only read to mend its dataset."""
    for folder in (store / str(name) for store in (layout.data, layout.datasets) for name in names if name):
        # The rows of a dataset with pictures say which of those to keep.
        if folder.is_dir() and not (folder / PATHS_FILE).exists() and is_whole(layout, folder):
            yield from (file for file in files_under(folder).values() if file.stat().st_size >= LEAST_BYTES)


def _unneeded_pictures(layout: Layout, keep: set[str]) -> Iterator[tuple[str, Path]]:
    """Those that no version of data that stays has, and the features of weights that no model has."""
    if not (stores := [*layout.stored(Key("images", "")).glob("*/")]):
        return
    named = set()
    for file in (each for name in keep if name for each in (layout.datasets / str(name)).glob("*.csv")):
        with file.open(encoding="utf-8", errors="replace") as lines:
            named |= {found[0] for line in lines for found in STORED_NAME.finditer(line)}
    weights = {each.name.rpartition("_")[2] for each in layout.models.glob(f"*/code/{PACKAGE_PREFIX}*")}
    for store in stores:
        yield from (
            ("picture", e) for e in store.iterdir() if STORED_NAME.fullmatch(e.name) and e.name not in named
        )
        for features in store.glob(".features/*/*/"):
            # A fine-tuned model starts from the features of weights that it no longer has.
            is_recent = time.time() - features.stat().st_mtime < _FEATURES_SECONDS
            if features.name.partition("-")[0] not in weights and not is_recent:
                yield "picture features", features


def _model_folders(workspace: LocalWorkspace, names: set[str]) -> set[ModelFolder]:
    """Those on disk, and those that the registry has and the disk may have lost."""
    found = {ModelFolder(file.parent) for file in workspace.layout.models.glob(f"*/{LINEAGE_FILE}")}
    # A workspace that only receives releases has no jobs.
    known = (
        *(models := workspace.layout.models).glob("*/"),
        *workspace.layout.checksums_of(models).glob("*/"),
    )
    names = names | set(filter(None, map(spec_name_of, known)))
    # A full disk may keep the registry from opening, and gc must work then above all.
    with suppress(sqlite3.Error, RetrainerError, OSError):
        found.update(folder for name in names for folder in workspace.models.folders(name))
    return found


def _recent(layout: Layout, jobs: list[Job]) -> set[str]:
    """Each pipeline's last finished run and all jobs since, so that its next run pays for nothing again."""
    names = set()
    for pipeline in {job.pipeline for job in jobs}:
        own = [job for job in jobs if job.pipeline == pipeline]
        result = latest_result(layout.home, pipeline)
        names |= {job.name for job in result.jobs} if result else set()
        trials = sorted((job for job in own if job.step == "features"), key=lambda job: job.created)
        names |= {job.name for job in trials[-1:]}
        names |= {job.name for job in own if result is None or job.created > result.ended}
    return names


def _has_processes(folder: JobFolder) -> bool:
    return any(is_held(each.process_lock) for each in folder.with_trials())


def _size(path: Path) -> int:
    return sum(file.lstat().st_size for file in (path, *path.rglob("*")) if not file.is_dir())


def _remove(layout: Layout, garbage: Garbage) -> None:
    if garbage.kind == _JOB_OUTPUT:
        # Marked first, so that a job whose model is gone is never reused.
        JobFolder(layout.jobs / garbage.path.relative_to(layout.jobs).parts[0]).expired_marker.touch()
    if garbage.path.is_file():
        garbage.path.unlink()
        return
    unseal(layout, garbage.path)
    # Moved first, so that a folder under its own name is always whole.
    layout.staging.mkdir(exist_ok=True)
    shutil.rmtree(garbage.path.rename(layout.staging / uuid.uuid4().hex), ignore_errors=True)
