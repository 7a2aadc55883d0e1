from retrainer.core.attempts import submit
from retrainer.core.judging import judge_challenger
from retrainer.core.promotion import settle
from retrainer.core.records import Run
from retrainer.core.report import write_report
from retrainer.core.waiting import wait
from tests.records import dataset, request


def test_the_loser_of_a_race_is_judged_again_against_the_new_champion(project):
    project.write_script()
    workspace, spec, data = project.workspace, project.spec(), dataset(project)
    markup = "train.inputs.label=<script>alert(1)</script>"
    runs = {Run("good"): request(project), Run("poor"): request(project, "train.inputs.threshold=1", markup)}
    works = {run: submit(workspace.jobs, wanted, run) for run, wanted in runs.items()}
    good, poor = (
        judge_challenger(workspace, spec, data, wait(workspace.jobs, work), None, run)
        for run, work in works.items()
    )
    assert good.verdict.outcome == poor.verdict.outcome == "promoted"

    # The second time is a retry of the task after it had registered.
    for _ in range(2):
        assert settle(workspace, spec, good, Run("good")).verdict.outcome == "promoted"
    lost = settle(workspace, spec, poor, Run("poor"))
    assert (lost.verdict.outcome, lost.verdict.champion) == ("kept", good.verdict.challenger)
    assert len(project.versions()) == 1

    page = write_report(project.home, "churn", lost).report.read_text()
    assert "&lt;script&gt;" in page
    assert "<script>" not in page
