"""The page of all models that `serve` shows first."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from datetime import UTC, datetime
from pathlib import Path

from retrainer.core.errors import RetrainerError
from retrainer.core.records import formatting
from retrainer.core.report.links import Addresses, Links, links_of
from retrainer.core.report.status import (
    TITLES,
    ModelStatus,
    disk_warning,
    status_of_broken,
    status_or_failure,
    urgent_first,
)
from retrainer.core.report.writing import template
from retrainer.core.spec import Spec
from retrainer.core.workspace.protocols import Workspace
from retrainer.core.workspace.state_folder import home_beside


def statuses(
    specs: Sequence[Spec], broken: Mapping[Path, RetrainerError], open_workspace: Callable[[Spec], Workspace]
) -> list[ModelStatus]:
    """The urgent ones first."""
    # Side by side, since each may wait for Azure. A block needs this thread's Prefect settings.
    with ThreadPoolExecutor(8) as pool:
        sound = [each for each in specs if each.file not in broken]
        asked = [pool.submit(copy_context().run, status_or_failure, each, open_workspace) for each in sound]
    return urgent_first([*(each.result() for each in asked), *map(status_of_broken, broken, broken.values())])


def front_page(specs: Sequence[Spec], found: Sequence[ModelStatus]) -> str:
    homes = {each.name: home_beside(each.file) for each in specs}
    return template("front.html").render(
        models=[
            (
                each,
                links_of(homes[each.name], each.name, None)
                if each.name in homes
                else Links(each.name, Addresses()),
            )
            for each in found
        ],
        urgent=sum(each.state not in ("ok", "no_model") for each in found),
        warnings=[*filter(None, map(disk_warning, set(homes.values())))],
        titles=TITLES,
        formatting=formatting,
        now=datetime.now(UTC),
    )
