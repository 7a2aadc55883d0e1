"""scikit-learn pipelines as people write them, one for each kind of the bundled trainer's models."""

from pathlib import Path
from typing import Any

import mlflow.sklearn
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier, VotingClassifier
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler


def save_plain(kind: str, rows: pd.DataFrame, labels: "pd.Series[Any]", folder: Path) -> None:
    """`kind` is gradient_boosting, linear, or auto for a vote of the default's four families."""
    words = list(rows.select_dtypes(exclude="number"))

    def one_hot(*steps: Any) -> Any:
        flags = OneHotEncoder(handle_unknown="ignore", sparse_output=False), words
        return make_pipeline(make_column_transformer(flags, remainder=StandardScaler()), *steps)

    members = {
        "gradient_boosting": make_pipeline(
            make_column_transformer((OrdinalEncoder(), words), remainder="passthrough"),
            HistGradientBoostingClassifier(categorical_features=list(range(len(words)))),
        ),
        "linear": one_hot(LogisticRegression(max_iter=1000)),
        "extra_trees": one_hot(ExtraTreesClassifier(30)),
        "kernel": one_hot(Nystroem(n_components=200), LogisticRegression(max_iter=1000)),
    }
    model = members.get(kind) or VotingClassifier(list(members.items()), voting="soft")
    mlflow.sklearn.save_model(
        model.fit(rows, labels),
        str(folder),
        serialization_format="cloudpickle",
        pip_requirements=["scikit-learn"],
    )
