"""A training script that knows nothing of retrainer: it logs a metric and saves an MLflow model."""

import argparse

import mlflow
import pandas as pd
from sklearn.linear_model import Ridge
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

parser = argparse.ArgumentParser()
parser.add_argument("--data", required=True)
parser.add_argument("--target", required=True)
parser.add_argument("--alpha", type=float, default=1.0)
parser.add_argument("--output", required=True)
args = parser.parse_args()

rows = pd.read_csv(args.data)
target = rows.pop(args.target)
fit_rows, check_rows, fit_target, check_target = train_test_split(rows, target, random_state=0)

model = make_pipeline(StandardScaler(), Ridge(alpha=args.alpha)).fit(fit_rows, fit_target)
mlflow.log_metric("rmse", root_mean_squared_error(check_target, model.predict(check_rows)))

# Naming the requirements spares MLflow several seconds of working them out.
mlflow.sklearn.save_model(model.fit(rows, target), args.output, pip_requirements=["scikit-learn", "skops"])
