"""Fits AutoGluon's ensemble to train.csv, and forecasts once. It runs in an environment of its own."""

import sys

from autogluon.timeseries import TimeSeriesDataFrame, TimeSeriesPredictor

_MODELS = ("SeasonalNaive", "ETS", "Theta", "RecursiveTabular", "DirectTabular")


def main() -> None:
    horizon, season = map(int, sys.argv[1:])
    rows = TimeSeriesDataFrame.from_path("train.csv")
    models: dict[str, dict[str, object]] = {
        name: {"n_jobs": 1} if "Tabular" not in name else {} for name in _MODELS
    }
    predictor = TimeSeriesPredictor(
        prediction_length=horizon, eval_metric="MASE", eval_metric_seasonal_period=season, verbosity=2
    )
    predictor.fit(rows, hyperparameters=models | {"Chronos2": {"model_path": "amazon/chronos-2"}})
    found = predictor.predict(rows)[["0.5", "0.1", "0.9"]]
    found.set_axis(["prediction", "lower", "upper"], axis="columns").to_csv("forecast.csv")


if __name__ == "__main__":
    main()
