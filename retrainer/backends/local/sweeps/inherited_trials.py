"""A sweep's next attempt takes over the trials that an interrupted one finished."""

import os
import shutil
from collections.abc import Sequence
from contextlib import suppress

from retrainer.backends.local.state.checksums import damaged_files, seal
from retrainer.backends.local.state.job_folder import JobFolder
from retrainer.backends.local.state.layout import Layout
from retrainer.core.base.atomic_files import sync_folder
from retrainer.core.jobs.attempts import is_longer
from retrainer.core.records import Trial


def inherited_trials(layout: Layout, heir: JobFolder, attempts: Sequence[str]) -> tuple[Trial, ...]:
    """They become its first trials, with their logs and outputs."""
    folders = [JobFolder(layout.jobs / name) for name in attempts]
    # The latest may have been cut off before it had taken over from the one before.
    source = max(
        (folder for folder in folders if not folder.expired_marker.exists()),
        key=lambda folder: len(_finished(folder)),
        default=None,
    )
    if source is None:
        return ()
    more_time = is_longer(heir.request().timeout, source.request().timeout)
    whole = {
        number: trial
        for number, trial in _finished(source).items()
        if not damaged_files(layout, source.trial(number).outputs / "model")
        and not (more_time and trial.failure and trial.failure.kind == "timeout")
    }
    taken = []
    for number, (earlier, trial) in enumerate(whole.items()):
        old, new = source.trial(earlier), heir.trial(number)
        new.path.mkdir(parents=True)
        with suppress(FileNotFoundError):
            shutil.copyfile(old.log, new.log)
        # gc removes the outputs of trials that cannot win.
        if kept := old.outputs.exists():
            shutil.copytree(old.outputs, new.outputs, symlinks=True, copy_function=_link)
            sync_folder(new.outputs)
            if trial.has_model:
                seal(layout, new.outputs / "model")
        changes = {"name": f"{heir.path.name}_{number}", "has_model": trial.has_model and kept}
        taken.append(trial.model_copy(update=changes | {"seconds": None}))
    return tuple(taken)


def _finished(folder: JobFolder) -> dict[int, Trial]:
    return {
        number: trial
        for number, trial in enumerate(folder.state().trials)
        if trial.status == "completed"
        or trial.stopped_at
        or (trial.failure and trial.failure.kind in ("error", "timeout"))
    }


def _link(source: str, destination: str) -> None:
    try:
        os.link(source, destination)
    except OSError:
        shutil.copy2(source, destination)
