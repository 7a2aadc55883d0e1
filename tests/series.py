"""Made-up panels, and a model of one that is fitted in this process."""

import json
from dataclasses import dataclass

import numpy as np
import pandas as pd

from retrainer.programs.common.clean_csv import read_as_text
from retrainer.programs.dataset.column_roles import Options, assign_roles
from retrainer.programs.portable import portable
from retrainer.programs.portable.forecast.columns import prepared
from retrainer.programs.prepare.pipeline import prepare
from retrainer.programs.training.forecast.model import fit_forecaster

HORIZON = 3
FORECASTING = {
    "time_column_name": "month",
    "forecast_horizon": HORIZON,
    "time_series_id_column_names": ["shop"],
}
KNOWN = FORECASTING | {"known_at_forecast_time": ["promo"]}
DATA = {"path": "data.csv", "target": "sales"}


def sales(months=48, shops=12, future=0):
    """Growing and seasonal, with promotions. A longer one begins with the same rows."""
    steps, tables = np.arange(months + future), []
    for shop in range(shops):
        noise, chance = (np.random.RandomState(2 * shop + n).rand(len(steps)) for n in (0, 1))
        promo = (chance < 0.25).astype(int)
        level = 100 * (shop + 1) * (1 + steps / 40) * (1 + 0.2 * np.sin(steps * np.pi / 6 + shop))
        values = (level * (1 + 0.3 * promo) * (0.98 + 0.04 * noise)).round(1)
        times = pd.date_range("2019-01-01", periods=len(steps), freq="MS").strftime("%Y-%m-%d")
        table = pd.DataFrame({"shop": f"s{shop}", "month": times, "promo": promo, "sales": values})
        tables.append(table.assign(visitors=values * 3, sales=table.sales.where(steps < months)))
    return pd.concat(tables, ignore_index=True)


@dataclass
class Prepared:
    summary: dict
    columns: object
    folder: object

    def part(self, name):
        return prepared(read_as_text(self.folder / f"{name}.csv"))

    def fit(self, model="auto", part="refit", chronos=None):
        return fit_forecaster(self.columns, self.part(part), model, 0, chronos)[0]


def prepare_panel(folder, rows, time="month", horizon=HORIZON, ids=("shop",), known=(), **more):
    folder.mkdir(exist_ok=True)
    rows.to_csv(folder / "data.csv", index=False)
    forecast = {"time": time, "horizon": horizon, "ids": ids, "known": known, **more}
    options = Options("sales", None, (), (), (), 0.2, True, (), forecast=forecast)
    roles = assign_roles(list(rows), options)
    summary = prepare(folder / "data.csv", folder, options.reading, roles, 0.2, None, options)
    stored = json.loads((folder / "schema.json").read_text())
    return Prepared(summary, portable("forecast.columns").SeriesColumns.of(stored), folder)


def write_chronos_model(folder):
    """Chronos-2's network, tiny and untrained."""
    import torch
    from chronos.chronos2 import Chronos2Model
    from chronos.chronos2.config import Chronos2CoreConfig

    torch.manual_seed(0)
    sizes = dict.fromkeys(["input_patch_size", "input_patch_stride", "output_patch_size"], 4)
    own = sizes | {
        "context_length": 256,
        "quantiles": [n / 10 for n in range(1, 10)],
        "max_output_patches": 8,
        "use_reg_token": True,
    }
    config = Chronos2CoreConfig(
        d_model=16, d_kv=8, d_ff=16, num_layers=1, num_heads=2, initializer_factor=0.3
    )
    config.chronos_config, config.chronos_pipeline_class = own, "Chronos2Pipeline"
    Chronos2Model(config).save_pretrained(folder)
