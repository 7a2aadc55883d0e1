"""Name the parts to run, or none for all. It downloads Chronos-2, and takes about an hour on one core."""

import json
import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.forecasting.panels import PANELS, Panel
from benchmarks.public_data import path_of
from benchmarks.speed.arena import Arena
from benchmarks.speed.costs import Cost, cost_of
from benchmarks.speed.parts import run_parts
from benchmarks.speed.ratios import Ratio, cpu

_AUTOGLUON = Path(__file__).parents[2] / ".venv/autogluon/bin/python"


def write_spec(folder: Path, horizon: int, **sections: Any) -> None:
    keys = {
        "time_column_name": "timestamp",
        "forecast_horizon": horizon,
        "time_series_id_column_names": ["item_id"],
    }
    spec = {"name": "bench", "data": {"path": "train.csv", "target": "target"}, "forecasting": keys}
    (folder / "retrainer.yaml").write_text(json.dumps(spec | sections))


def forecast(place: Arena, folder: Path, panel: Panel, trainer: str) -> Cost:
    """A whole run, with its gate and its refit, and then `predict`."""
    if trainer == "AutoGluon":
        words: list[str | Path] = [
            _AUTOGLUON,
            Path(__file__).with_name("rival.py"),
            str(panel.horizon),
            str(panel.season),
        ]
        return cost_of(words, folder, {})
    write_spec(folder, panel.horizon, train={"trainer": trainer})
    costs = place.retrainer(folder, "run"), place.retrainer(folder, "predict", "-o", "forecast.csv")
    return Cost(sum(e.cpu for e in costs), sum(e.wall for e in costs), max(e.megabytes for e in costs))


def contest(place: Arena) -> Iterator[Ratio]:
    found: dict[str, list[tuple[float, float, float, float]]] = {}
    for trainer in ("AutoGluon", "sklearn", "pytorch"):
        for name, panel in PANELS.items():
            panel.write(folder := place.new_folder())
            cost = forecast(place, folder, panel, trainer)
            mase, naive, covered = panel.judge(folder / "forecast.csv")
            print(
                f"  {trainer}, {name}: MASE {mase:.3f} (naive {naive:.3f}), covers {covered:.0%}; {cost}",
                flush=True,
            )
            found.setdefault(trainer, []).append((mase, naive, covered, cost.cpu))
    theirs, *_, seconds = zip(*found.pop("AutoGluon"), strict=True)
    for trainer, most in (("sklearn", 1.25), ("pytorch", 0.98)):
        ours, naives, coverages, own = zip(*found[trainer], strict=True)
        mean = statistics.geometric_mean(a / b for a, b in zip(ours, theirs, strict=True))
        yield Ratio(f"{trainer}, MASE over AutoGluon's", mean, most=most, aside=f"; {mean:.3f}")
        worst = max(a / b for a, b in zip(ours, naives, strict=True))
        yield Ratio(f"{trainer}, the worst MASE over seasonal naive's", worst, most=1)
        yield Ratio(f"{trainer}, the share within the bounds", statistics.mean(coverages), 0.72, 0.88)
        yield Ratio(f"{trainer}, CPU over AutoGluon's", sum(own) / sum(seconds), most=0.5)


def replay(place: Arena) -> Iterator[Ratio]:
    """The last 72 weeks of the store sales, which have a Christmas."""
    keys = {"time_column_name": "Date", "forecast_horizon": 8, "time_series_id_column_names": ["Store"]}
    data = {"path": str(path_of(f"series/{PANELS['stores'].file}")), "target": "Weekly_Sales"}
    write_spec(folder := place.new_folder(), 8, data=data, forecasting=keys)
    place.retrainer(folder, "backtest", "--every", "4w", "--periods", "18")
    result = json.loads(next(folder.glob(".retrainer-backtest/backtests/*/result.json")).read_bytes())
    for each in result["periods"]:
        print(f"  {each['start']} {each['scores']} {each['reason']}")
    scores, outcomes = result["policies"], [each["outcome"] for each in result["periods"]]
    yield Ratio("The replay, MASE over seasonal naive's", scores["spec"] / scores["seasonal_naive"], most=1)
    yield Ratio(
        "The replay, MASE over always shipping", scores["spec"] / scores["always"], aside=f"; {scores}"
    )
    yield Ratio("The replay, stops", outcomes.count("stopped"), most=0)


def growth(place: Arena) -> Iterator[Ratio]:
    """Tourism's series, and then ten copies of them at other sizes."""
    panel, costs = PANELS["tourism"], []
    for copies in (1, 10):
        rows = panel.rows()
        others = (
            rows.assign(item_id=rows["item_id"] + f"-{n}", target=rows["target"] * n)
            for n in range(1, copies + 1)
        )
        pd.concat(others).to_csv((folder := place.new_folder()) / "train.csv", index=False)
        costs.append(forecast(place, folder, panel, "sklearn"))
    yield cpu(f"Ten times the series ({costs[1]})", costs[1], costs[0], most=12)


if __name__ == "__main__":
    run_parts(contest, replay, growth)
