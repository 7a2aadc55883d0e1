import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.compose import ColumnTransformer
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

from retrainer.programs.portable.encoders import Columns, OneHot, Ordinal


@pytest.mark.parametrize("seed", range(12))
def test_the_quick_encoders_give_what_scikit_learns_do(seed):
    random = np.random.default_rng(seed)

    def cells(rows, values):
        words = (random.choice(["", "nan", *"abcdefgh"][:values], rows).astype(object) for _ in range(3))
        return pd.DataFrame(dict(enumerate([*words, random.normal(size=rows), random.normal(size=rows)])))

    def built(columns, one_hot, ordinal):
        most = 3 if seed % 3 == 0 else None
        steps = [
            ("a", one_hot(handle_unknown="ignore", sparse_output=seed % 2 == 0, max_categories=most), [0, 1]),
            (
                "b",
                ordinal(handle_unknown="use_encoded_value", unknown_value=np.nan, max_categories=most),
                [2, 0],
            ),
            ("c", StandardScaler(), [3] * (seed % 4 > 0)),
            ("d", "passthrough", [4]),
        ]
        return columns(steps, sparse_threshold=seed // 6)

    trained, asked = cells(40, 6), cells(random.integers(1, 30), 10)
    ours, theirs = built(Columns, OneHot, Ordinal), built(ColumnTransformer, OneHotEncoder, OrdinalEncoder)
    for method, rows in (("fit_transform", trained), ("transform", asked)):
        found, expected = (getattr(each, method)(rows) for each in (ours, theirs))
        assert sparse.issparse(found) == sparse.issparse(expected)
        np.testing.assert_array_equal(*(sparse.csr_matrix(each).toarray() for each in (found, expected)))
