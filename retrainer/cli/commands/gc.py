"""`gc`."""

import math
from collections import Counter
from typing import Annotated

import typer

from retrainer.cli.options import DEFAULT_SPEC, AsJson, SpecFile, connection_near
from retrainer.cli.output import print_json, print_table, say


def gc(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what would be removed.")] = False,
    seconds: Annotated[
        float, typer.Option(metavar="N", help="Stop packing data after this long.", show_default=False)
    ] = math.inf,
    spec: SpecFile = DEFAULT_SPEC,
    as_json: AsJson = False,
) -> None:
    """Reclaim local disk. Keeps all that a registered version needs."""
    from rich.filesize import decimal

    from retrainer.backends.local.gc import collect
    from retrainer.backends.local.workspace import LocalWorkspace

    found = collect(LocalWorkspace(connection_near(spec, "local").home), dry_run=dry_run, seconds=seconds)
    total = sum(garbage.bytes for garbage in found)
    if as_json:
        print_json({"dry_run": dry_run, "bytes": total, "removed": found})
        return
    if not found:
        say("There is nothing to remove.")
        return
    kinds = Counter(garbage.kind for garbage in found)
    sizes = {kind: sum(garbage.bytes for garbage in found if garbage.kind == kind) for kind in kinds}
    print_table(
        ("what", "count", "size"), [(kind, count, decimal(sizes[kind])) for kind, count in kinds.items()]
    )
    say(f"\n{'Would free' if dry_run else 'Freed'} {decimal(total)}.")
