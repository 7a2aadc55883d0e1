import pytest
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestRegressor
from sklearn.linear_model import Ridge

from retrainer.training.fit.sklearn_private import validate_parameters


@pytest.mark.parametrize(
    ("kind", "name"),
    [(Ridge, "alpha"), (RandomForestRegressor, "max_depth"), (HistGradientBoostingClassifier, "max_iter")],
)
def test_a_bad_parameter_is_found_without_a_fit(kind, name):
    validate_parameters(kind(**{name: 1}))
    with pytest.raises(ValueError, match=name):
        validate_parameters(kind(**{name: -1}))
