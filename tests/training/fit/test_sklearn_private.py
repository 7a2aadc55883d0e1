import pytest
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestRegressor
from sklearn.linear_model import Ridge

from retrainer.programs.training.fit.sklearn_private import validate_parameters


@pytest.mark.parametrize(
    ("kind", "name"),
    [(Ridge, "alpha"), (RandomForestRegressor, "max_depth"), (HistGradientBoostingClassifier, "max_iter")],
)
def test_a_bad_parameter_is_found_without_a_fit(kind, name):
    validate_parameters(kind(**{name: 1}))
    with pytest.raises(ValueError, match=name):
        validate_parameters(kind(**{name: -1}))


def test_a_value_that_scikit_learn_would_refuse_is_refused_before_a_job_is_paid_for(project, cli):
    code, _, errors = cli("plan", "--spec", project.spec_file, "--set", "train.inputs.max_depth=-1")
    assert (code, "max_depth" in errors) == (2, True)
