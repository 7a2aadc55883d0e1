"""Keeps a job from being given a damaged file, and from being reused if its own outputs are damaged."""

from retrainer.backends.local.state.checksums import damaged_files, require_whole
from retrainer.backends.local.state.job_folder import JobFolder
from retrainer.backends.local.state.layout import Layout
from retrainer.backends.local.state.model_folder import ModelFolder
from retrainer.core.base.damage import damaged, note_once
from retrainer.core.records import Asset, Job
from retrainer.core.records.jobs import winner

RUN_AGAIN = "A run that needs the job's outputs starts the job again."


def require_asset(layout: Layout, asset: Asset) -> None:
    path = layout.asset(asset)
    if path.parent == layout.models:
        ModelFolder(path).require_files()
    elif asset.kind == "model":
        require_whole(layout, path, RUN_AGAIN)
    elif path.is_relative_to(layout.data):
        require_whole(layout, layout.data / asset.id.partition("/")[0])
    elif path.is_relative_to(layout.datasets) and path in damaged_files(layout, path.parent):
        raise damaged(path)


def has_lost_outputs(layout: Layout, job: Job) -> bool:
    """A model that is registered has its own copy, so the job's does not count."""
    folder = JobFolder(layout.jobs / job.name)
    sweep = folder.request().sweep if job.trials else None
    best = winner(job.trials, sweep) if sweep else None
    model = layout.asset(Asset(kind="model", id=best.name if best else job.name))
    own = [folder.outputs / "predictions", *([] if model.parent == layout.models else [model])]
    broken = [file for each in own for file in damaged_files(layout, each)]
    if broken:
        note_once(damaged(broken[0], RUN_AGAIN).summary)
    return bool(broken)
