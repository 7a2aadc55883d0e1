"""Every use of a private part of scikit-learn. Check these when scikit-learn is upgraded."""

from typing import Any


def validate_parameters(estimator: Any) -> None:
    """Raises ValueError for a parameter that `fit` would refuse."""
    # The public way is to fit, which needs data. In a release without this, the job finds the mistake.
    getattr(estimator, "_validate_params", lambda: None)()
