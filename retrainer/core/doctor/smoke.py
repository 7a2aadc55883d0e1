"""The smallest real lifecycle, on made-up rows and under a throwaway name.

It runs without Prefect, so that no automation hears of its model.
"""

import json
import random
import uuid
from pathlib import Path

from retrainer.core.errors import JobError
from retrainer.core.lifecycle import steps as lifecycle
from retrainer.core.lifecycle.plan import make_plan
from retrainer.core.lifecycle.promotion import apply_verdict
from retrainer.core.records import Run
from retrainer.core.records.diagnosis import SMOKE_PREFIX, SmokeCost
from retrainer.core.records.formatting import describe_compute
from retrainer.core.spec import Spec, load_spec
from retrainer.core.workspace.protocols import Workspace

_JOB_SECONDS = 600
_ROWS = 200


def write_smoke_project(workspace: Workspace, spec: Spec, folder: Path) -> Spec:
    """It has the spec's workspace, identity and tags, and nothing of its data, code or endpoints."""
    draws = random.Random(0)
    points = [(draws.random(), draws.random()) for _ in range(_ROWS)]
    rows = [f"{x:.4f},{y:.4f},{'above' if x + y > 1 else 'below'}" for x, y in points]
    (folder / "rows.csv").write_text("\n".join(["x,y,side", *rows, ""]), encoding="utf-8")
    compute, identity = workspace.diagnostics.smoke_compute(spec), spec.train.identity or {}
    # A managed identity belongs to the spec's own target.
    keeps_identity = isinstance(compute, str) or "user" in str(identity.get("type")).lower()
    document = {
        "name": f"{SMOKE_PREFIX}{uuid.uuid4().hex[:8]}",
        "workspace": spec.workspace,
        "tags": spec.tags,
        "data": {"path": "rows.csv", "target": "side"},
        "compute": compute,
        "train": {
            "inputs": {"model": "linear"},
            "identity": spec.train.identity if keeps_identity else None,
            "limits": {"timeout": _JOB_SECONDS},
        },
        "sweep": {"sampling_algorithm": "grid", "search_space": {"C": {"type": "choice", "values": [10]}}},
    }
    (file := folder / "retrainer.yaml").write_text(json.dumps(document), encoding="utf-8")
    return load_spec(file).model_copy(update={"azure": spec.azure})


def worst_cost(workspace: Workspace, smoke: Spec) -> SmokeCost:
    plan = make_plan(workspace, smoke)
    return SmokeCost(
        name=smoke.name,
        compute=describe_compute(workspace.resources.preview_compute(smoke)),
        max_node_hours=plan.max_node_hours,
        max_cost=plan.max_cost,
        currency=plan.currency,
    )


def run_smoke(workspace: Workspace, smoke: Spec) -> str:
    """No job is tried twice, so the plan's worst case holds on spot nodes too."""
    run = Run(smoke.name)
    with workspace.in_use():
        workspace.connect(smoke)
        data = lifecycle.prepare_and_check(workspace, smoke, run)
        promotion = apply_verdict(workspace, smoke, lifecycle.retrain(workspace, smoke, data, run), run)
        if promotion.champion is None:
            raise JobError(f"The model was not registered. {promotion.reason}", "Report this as a bug.")
        workspace.models.fetch(promotion.champion)
    return "trained, swept, scored, registered and downloaded a model"
