"""Fits one of AutoGluon's presets on one core, without its networks. It runs in an environment of its own."""

import json
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
from autogluon.tabular import TabularPredictor

_METRICS = {"roc_auc": "binary", "log_loss": "multiclass", "rmse": "regression"}
_NETWORKS = ["NN_TORCH", "FASTAI", "REALMLP", "TABM"]


def main() -> None:
    folder, target, metric, preset, seconds, output = sys.argv[1:]
    train, test = (pd.read_csv(Path(folder, name)) for name in ("train.csv", "test.csv"))
    began = time.process_time()
    with tempfile.TemporaryDirectory() as scratch:
        model = TabularPredictor(target, _METRICS[metric], metric, path=scratch, verbosity=0)
        model.fit(
            train,
            presets=preset,
            time_limit=float(seconds),
            num_cpus=1,
            num_gpus=0,
            excluded_model_types=_NETWORKS,
        )
        used, rows = time.process_time() - began, test.drop(columns=target)
        table = pd.DataFrame({"prediction": model.predict(rows)})
        if metric != "rmse":
            table = table.join(model.predict_proba(rows).add_prefix("probability_"))
    Path(output).write_text(json.dumps({"seconds": used, "table": table.to_dict("list")}))


if __name__ == "__main__":
    main()
