"""The frozen records that tasks and workspaces pass to each other.

Both workspaces store these as JSON. A new field needs a default, and no field may be renamed.
"""

from retrainer.core.records.base import Record
from retrainer.core.records.data import (
    ColumnProfile,
    Dataset,
    Preparation,
    Profile,
    SplitAudit,
    SplitRule,
    Task,
)
from retrainer.core.records.decisions import Action, Candidate, Decided
from retrainer.core.records.endpoints import BatchResult, Deployed, Deployment, Endpoint, Serving
from retrainer.core.records.jobs import (
    DISK_FULL,
    FALLBACK_TAG,
    FITTING_STEPS,
    PREDICTING_STEPS,
    Failure,
    Job,
    JobEntry,
    JobRequest,
    JobState,
    Status,
    Step,
    SweepRequest,
    Trial,
    Work,
)
from retrainer.core.records.models import (
    Approval,
    Lineage,
    ModelVersion,
    Release,
    original,
    version_from,
    version_judged_as,
)
from retrainer.core.records.monitoring import Alarm, Health, Measurement, MonitorResult, OddColumn, Period
from retrainer.core.records.new_rows import ChampionOnNewRows, Finding, NewRows
from retrainer.core.records.resources import Asset, Code, Compute, Environment, Packages, Target
from retrainer.core.records.runs import Connection, Resumption, Run
from retrainer.core.records.verdicts import Comparison, Judgement, Outcome, PlotData, Promotion, Verdict

__all__ = [
    "DISK_FULL",
    "FALLBACK_TAG",
    "FITTING_STEPS",
    "PREDICTING_STEPS",
    "Action",
    "Alarm",
    "Approval",
    "Asset",
    "BatchResult",
    "Candidate",
    "ChampionOnNewRows",
    "Code",
    "ColumnProfile",
    "Comparison",
    "Compute",
    "Connection",
    "Dataset",
    "Decided",
    "Deployed",
    "Deployment",
    "Endpoint",
    "Environment",
    "Failure",
    "Finding",
    "Health",
    "Job",
    "JobEntry",
    "JobRequest",
    "JobState",
    "Judgement",
    "Lineage",
    "Measurement",
    "ModelVersion",
    "MonitorResult",
    "NewRows",
    "OddColumn",
    "Outcome",
    "Packages",
    "Period",
    "PlotData",
    "Preparation",
    "Profile",
    "Promotion",
    "Record",
    "Release",
    "Resumption",
    "Run",
    "Serving",
    "SplitAudit",
    "SplitRule",
    "Status",
    "Step",
    "SweepRequest",
    "Target",
    "Task",
    "Trial",
    "Verdict",
    "Work",
    "original",
    "version_from",
    "version_judged_as",
]
