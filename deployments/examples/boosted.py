"""The GPU examples' script: XGBoost regression on numeric columns."""

import argparse

import mlflow
import pandas as pd
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import train_test_split
from xgboost import XGBRegressor

parser = argparse.ArgumentParser()
for flag in ("--data", "--target", "--device", "--output"):
    parser.add_argument(flag, required=True)
parser.add_argument("--depth", type=int, default=6)
args = parser.parse_args()

rows = pd.read_csv(args.data)
target = rows.pop(args.target)
fit_rows, check_rows, fit_target, check_target = train_test_split(rows, target, random_state=0)

model = XGBRegressor(
    device=args.device, max_depth=args.depth, n_estimators=2000, learning_rate=0.05, early_stopping_rounds=30
)
model.fit(fit_rows, fit_target, eval_set=[(check_rows, check_target)], verbose=50)
# Whatever loads the model may have no GPU.
model.set_params(device="cpu")
mlflow.log_metric("rmse", root_mean_squared_error(check_target, model.predict(check_rows)))
mlflow.xgboost.save_model(model, args.output, pip_requirements=["scikit-learn", "xgboost"])
