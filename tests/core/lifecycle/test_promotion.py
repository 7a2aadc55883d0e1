from datetime import UTC, datetime, timedelta
from xml.etree import ElementTree

import pytest

from retrainer.core.jobs.attempts import submit_or_attach
from retrainer.core.jobs.polling import wait_for_job
from retrainer.core.lifecycle.evaluate import evaluate_challenger
from retrainer.core.lifecycle.promotion import apply_verdict
from retrainer.core.records import Run
from retrainer.core.report.summary import summary_of
from retrainer.core.report.writing import write_report
from tests.project import customers
from tests.records import dataset, request

MARKUP = "<script>$x^$|[a](http://b)"


@pytest.mark.usefixtures("warm_jobs")
def test_the_loser_of_a_race_is_judged_again_and_its_report_keeps_text_as_text(project):
    project.write_data(customers().assign(**{MARKUP: ["<b>*", "北"] * 149 + ["\x02"] * 2}))
    project.write_script(promote={"slices": [MARKUP], "warn_after_days": 0})
    now = datetime.now(UTC)
    workspace, spec, data = (
        project.workspace,
        project.spec(),
        dataset(project).model_copy(update={"taken": now}),
    )
    poorer = ("train.inputs.threshold=0.8", f"train.inputs.label={MARKUP}")
    runs = {Run("good"): request(project), Run("poor"): request(project, *poorer)}
    works = {run: submit_or_attach(workspace.jobs, wanted, run) for run, wanted in runs.items()}
    good, poor = (
        evaluate_challenger(workspace, spec, data, wait_for_job(workspace.jobs, work), None, run)
        for run, work in works.items()
    )
    assert good.verdict.outcome == poor.verdict.outcome == "promoted"

    # The second time is a retry of the task after it had registered.
    for _ in range(2):
        assert apply_verdict(workspace, spec, good, Run("good")).outcome == "promoted"
    lost = apply_verdict(workspace, spec, poor, Run("poor"))
    assert (lost.outcome, lost.judgement.verdict.champion) == ("kept", good.verdict.challenger)

    slow = poor.model_copy(
        update={"data": data.model_copy(update={"version": "older", "taken": now - timedelta(seconds=1)})}
    )
    overtaken = apply_verdict(workspace, project.spec("promote.when=always"), slow, Run("slow"))
    assert (overtaken.outcome, "later snapshot" in overtaken.reason, len(project.versions())) == (
        "kept",
        True,
        1,
    )

    result = write_report(project.home, spec, lost, project.versions(), {"gate": 1})
    page, summary = result.report.read_text(), summary_of("Kept.", result)
    assert "<h1>Kept: " in page
    assert "over promote.warn_after_days" in page
    assert ("&lt;script&gt;" in page, "<script>" in page, "<b>" in page) == (True, False, False)
    assert ("&#60;script&#62;" in summary, "[a]" in summary, "<b>" in summary) == (True, False, False)
    assert {line.count("|") for line in summary.splitlines() if "|" in line} == {7}
    plots = {
        path.stem: "".join(ElementTree.parse(path).getroot().itertext())
        for path in result.report.parent.glob("*/*.svg")
    }
    assert (set(plots), "<script>$x^$" in plots["importance"]) == ({"gain", "confusion", "importance"}, True)
    assert next(iter(lost.judgement.exhibits.importance)) == "usage"
