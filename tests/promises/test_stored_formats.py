"""`format_1` holds the records that the demo stores in format 1. Never edit them: users have the same."""

import json
import shutil
from pathlib import Path

from retrainer.backends.local.gc import collect
from retrainer.backends.local.workspace import LocalWorkspace
from retrainer.core.data.preparation import dataset_from, version_of
from retrainer.core.jobs.fingerprint import job_name
from retrainer.core.records import JobRequest, Lineage
from retrainer.core.report.writing import latest_result
from retrainer.deployments.demo import DATA_FILE, write_demo


def test_format_1_opens_whole(tmp_path):
    home = shutil.copytree(Path(__file__).parent / "format_1", tmp_path / "home")
    workspace = LocalWorkspace(home)
    jobs = workspace.jobs.list()
    assert [(job.step, job.status, len(job.trials)) for job in jobs] == [
        *(("train", "completed", 0), ("sweep", "completed", 8), ("score", "completed", 0))
    ]
    for job in jobs:
        stored = JobRequest.parse((home / "jobs" / job.name / "request.json").read_bytes())
        assert job_name(stored, 1) == job.name

    lineage = Lineage.model_validate_json(next(home.glob("models/*/*.json")).read_bytes())
    assert lineage.source == latest_result(home, "diabetes").source
    data, summary = lineage.data, json.loads(next(home.glob("datasets/*/summary.json")).read_bytes())
    assert version_of(write_demo(tmp_path / "demo").with_name(DATA_FILE)) == data.version
    assert dataset_from(summary, data.version, data.preparation, None) == data
    assert collect(workspace, dry_run=True) == []
