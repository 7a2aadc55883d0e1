import pytest

from retrainer.core.code.snapshot import code_for
from retrainer.core.data.positive_class import with_stakes
from retrainer.core.errors import UsageError, explained
from retrainer.core.lifecycle.preflight import check_against_data, check_files
from retrainer.core.spec.form import spec_from_form
from tests.project import customers
from tests.records import dataset


def labelled(project, rare, common, *overrides):
    rows = customers()
    project.write_data(rows.assign(churn=(rows.usage > 1).map({True: rare, False: common})))
    return with_stakes(project.spec(*overrides), dataset(project, *overrides))


@pytest.mark.parametrize(
    ("rare", "common", "positive"),
    [
        ("fraud", "ok", "fraud"),
        ("spam", "ham", "spam"),
        (0, 1, "1"),
        ("No", "Yes", "Yes"),
        (False, True, "true"),
    ],
)
def test_the_positive_class_is_the_usual_one_of_a_known_pair_and_otherwise_the_rarer(
    project, rare, common, positive
):
    assert labelled(project, rare, common).positive == positive


@pytest.mark.parametrize(
    ("rare", "named", "positive"), [("No", "no", "No"), ("No", "false", "No"), (0, "0.0", "0")]
)
def test_a_named_class_is_found_however_yaml_or_a_person_spells_it(project, rare, named, positive):
    assert labelled(project, rare, "Yes" if rare else 1, f"data.positive={named}").positive == positive


def test_ratings_with_rmse_are_regression_and_a_note_says_so(project):
    project.write_data(customers().assign(churn=lambda rows: (3 + rows.usage).round().clip(1, 5)))
    data = dataset(project, "promote.metric=rmse")
    (note,) = check_against_data(project.spec("promote.metric=rmse"), data)
    assert (dataset(project).task, data.task, "data.task" in note) == ("classification", "regression", True)


@pytest.mark.parametrize(
    ("weight", "overrides", "said"),
    [
        (1, ["data.positive=yse"], "data.positive is 'yse', but the target holds only 'no', 'yes'"),
        (-2, ["data.weight=amount"], "The weight 'amount' is '-2' in a row"),
        (None, ["data.weight=amount"], "The weight 'amount' is blank in a row"),
        (1, ["data.weight=churn"], "cannot also be the target"),
        (1, ["data.weight=amuont"], "Did you mean 'amount'"),
        (1, ["promote.metric=cost"], "needs false_negative and false_positive"),
        (1, ["promote.metric=m.py:f"], "needs promote.goal"),
        (1, ["promote.metric=m.py:f", "promote.goal=maximize"], "m.py, which does not exist"),
        (1, ["data.target=usage", "data.positive=1"], "and no positive class"),
        (1, ["data.target=usage", "data.task=regression", "data.positive=1"], "the task is regression"),
        (
            1,
            ["data.target=plan", "promote.costs={false_negative: 1, false_positive: 2}"],
            "Name it in data.positive",
        ),
    ],
)
def test_bad_input_is_refused_before_any_job(project, weight, overrides, said):
    project.write_data(customers().assign(amount=[*range(299), weight]))

    def prepare():
        with explained():
            check_files(spec := project.spec(*overrides))
            with_stakes(spec, dataset(project, *overrides))

    with pytest.raises(UsageError, match=said):
        prepare()


def test_the_metrics_file_is_no_part_of_the_code_unless_the_script_imports_it(project):
    promote = {"metric": "src/metrics.py:profit", "goal": "maximize"}
    for body, included in (("from sklearn import metrics", False), ("from metrics import profit", True)):
        project.write_script(body, promote=promote)
        (project.folder / "src/metrics.py").write_text("def profit(y_true, y_pred): return 1")
        assert ("metrics.py" in code_for(project.spec()).files) == included
    assert "train.py" in code_for(project.spec("promote.metric=src/train.py:profit")).files


def test_the_form_takes_a_remedy_as_it_is_shown_but_no_function_and_keeps_approval_on(project):
    def form(*overrides):
        return spec_from_form(project.spec_file, None, "", False, overrides)

    project.write_spec(promote={"approval": True})
    checks = form("--set data.checks.row_count=warn --set data.checks.leaks=ignore").data.checks
    assert (checks.row_count, checks.leaks) == ("warn", "ignore")
    with pytest.raises(UsageError, match="cannot choose a function"):
        form("promote.metric=any.py:f", "promote.goal=maximize")
    with pytest.raises(UsageError, match="cannot switch approval off"):
        form("promote.approval=false")
