"""Prefect flows that retrain a model without paying twice or shipping a worse one.

The names in `__all__` and those in `retrainer.tasks.__all__` are the public API. All else is internal.
Each name is imported when it is first used, since importing Prefect takes seconds.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.3.0"

# Prefect and MLflow read these at import, and every process that we start inherits them.
os.environ.setdefault("DO_NOT_TRACK", "1")
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("PREFECT_SERVER_ANALYTICS_ENABLED", "false")

if TYPE_CHECKING:
    from retrainer.core.errors import (
        BuildError,
        JobError,
        RetrainerError,
        RowsStoppedError,
        TransientError,
        UsageError,
    )
    from retrainer.core.jobs.kinds.job_file import JobResult
    from retrainer.core.records import (
        Alarm,
        Approval,
        BatchResult,
        ChampionOnNewRows,
        Comparison,
        Compute,
        Connection,
        Dataset,
        Decided,
        Deployed,
        Ensemble,
        EnsembleMember,
        Environment,
        Judgement,
        Measurement,
        MonitorResult,
        OddColumn,
        Period,
        Serving,
        Work,
    )
    from retrainer.core.records.results import (
        DataSummary,
        IncomparableError,
        JobSummary,
        ModelSummary,
        RunResult,
        TrialSummary,
    )
    from retrainer.core.spec import Spec, load_spec
    from retrainer.deployments.submit_job import submit
    from retrainer.deployments.work_pool import deploy_to_pool
    from retrainer.flows import decide, monitor, retrain, score_batch

__all__ = [
    "Alarm",
    "Approval",
    "BatchResult",
    "BuildError",
    "ChampionOnNewRows",
    "Comparison",
    "Compute",
    "Connection",
    "DataSummary",
    "Dataset",
    "Decided",
    "Deployed",
    "Ensemble",
    "EnsembleMember",
    "Environment",
    "IncomparableError",
    "JobError",
    "JobResult",
    "JobSummary",
    "Judgement",
    "Measurement",
    "ModelSummary",
    "MonitorResult",
    "OddColumn",
    "Period",
    "RetrainerError",
    "RowsStoppedError",
    "RunResult",
    "Serving",
    "Spec",
    "TransientError",
    "TrialSummary",
    "UsageError",
    "Work",
    "__version__",
    "decide",
    "deploy_to_pool",
    "load_spec",
    "monitor",
    "retrain",
    "score_batch",
    "submit",
]

# The lightest first, so that a name never costs the imports of a later module.
_SOURCES = (
    "core.errors",
    "core.spec",
    "core.records",
    "core.records.results",
    "core.jobs.kinds.job_file",
    "flows",
    "deployments.work_pool",
    "deployments.submit_job",
)


def __getattr__(name: str) -> Any:
    if name in __all__:
        for source in _SOURCES:
            if name in vars(module := import_module(f"{__name__}.{source}")):
                return getattr(module, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
