"""People's own choices, and data with no target, on each workspace."""

import json

import pytest
from prefect import get_client
from prefect.client.schemas.filters import ArtifactFilter

from retrainer.backends.azure.client.blobs import Blobs
from retrainer.backends.azure.status.artifacts import artifacts_of
from retrainer.core.jobs.attempts import submit_or_attach
from retrainer.core.jobs.polling import wait_for_job
from retrainer.core.records import Run
from retrainer.flows import retrain
from tests.project import grid
from tests.records import request

pytestmark = pytest.mark.usefixtures("prefect_server", "warm_jobs")


@pytest.mark.slow
def test_by_hand_and_back_and_a_rollback_survives_the_next_run(anywhere, cli):
    def model(*words):
        code, output, errors = cli("model", *words, "--json", "--spec", anywhere.spec_file)
        return json.loads(output) if code == 0 else errors

    anywhere.write_script("log('fit', threshold); save(output, threshold)", threshold=9)
    state = retrain(anywhere.spec_file, return_state=True)
    useless, jobs = state.result(), anywhere.workspace.jobs
    assert (state.name, state.is_completed(), useless.outcome, useless.model) == ("Kept", True, "kept", None)
    with get_client(sync_client=True) as client:
        own = ArtifactFilter(flow_run_id={"any_": [state.state_details.flow_run_id]})
        (artifact,) = client.read_artifacts(artifact_filter=own)
    assert (artifact.description[:5], "| 0.500 | 0.500 |" in artifact.data) == ("Kept:", True)
    place = f"report/{useless.report.parent.name}"
    if anywhere.kind == "local":
        files = [each.path for each in anywhere.mlflow.list_artifacts(jobs.get(useless.source).run_id, place)]
    else:
        files = Blobs(anywhere.workspace.session).under(artifacts_of(useless.source) / place)
    assert sorted(name.rpartition(".")[2] for name in files) == ["html", "svg", "svg", "svg"]

    sweep = wait_for_job(
        jobs, submit_or_attach(jobs, request(anywhere, f"sweep={json.dumps(grid(0, 1))}"), Run("test"))
    ).job
    assert "did not train a model" in model("promote", useless.jobs[-1].name)
    assert "no job or trial" in model("promote", f"{sweep.name}_7")
    assert model("promote", f"{sweep.name}_0")["inputs"] == {"threshold": 0}
    assert model("promote", sweep.name)["inputs"] == {"threshold": 1}
    assert [
        (each["version"], each["score"]) for each in (model("promote", useless.source) for _ in range(2))
    ] == [(3, 0.5)] * 2
    repeated = [model("rollback", "--by", "ops", "--reason", why) for why in ("too bold", "again")]
    assert [(each["version"], each["restores"], each["added"]) for each in repeated] == [
        (4, 2, True),
        (4, 2, False),
    ]
    assert (repeated[1]["note"], model("rollback", "--to", 1)["restores"]) == ("by ops: too bold", 1)

    result = anywhere.run("promote.when=always")
    assert (result.outcome, result.model.version) == ("unchanged", 5)
    assert "> 0.0" in (result.model.path / "code/rule.py").read_text()
    assert [model("rollback", "--to", to)["added"] for to in (1, 4)] == [False, True]
    assert [each["restores"] for each in model("list")] == [None, None, None, 2, 1, 2]


def test_data_with_no_target_is_passed_whole_and_judged_as_self_reported(anywhere):
    (anywhere.folder / "images/cats").mkdir(parents=True)
    for name in ("cats/1.png", "_labels.json"):
        (anywhere.folder / "images" / name).write_bytes(b"\x89PNG\0")
    body = "log('val_loss', threshold / len(os.listdir(data))); save(output, 0)"
    anywhere.write_script(body, threshold=1, data={"path": "images"}, promote={"goal": "minimize"})
    first, worse = anywhere.run(), anywhere.run("train.inputs.threshold=2")
    assert (first.outcome, first.self_reported, [job.step for job in first.jobs]) == (
        "promoted",
        True,
        ["train"],
    )
    assert (worse.outcome, worse.challenger, worse.champion) == ("kept", 1, 0.5)
    assert "self-reported" in worse.report.read_text()
    assert anywhere.run("train.inputs.threshold=2").outcome == "unchanged"
