"""The public histories, each with its time in the column `time`."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from benchmarks.public_data import path_of

TIME = "time"
# What a spec says beside its data.
SETTINGS = {"default": {}, "split.time": {"split": {"time": TIME}}}
SWEEP = {"sweep: auto": {"split": {"time": TIME}, "sweep": "auto"}}


@dataclass(frozen=True)
class History:
    """`quantity` and `code` are the features to spoil: a measurement, and one with few values."""

    name: str
    load: Callable[[], pd.DataFrame]
    target: str
    quantity: str
    code: str


def _bike() -> pd.DataFrame:
    rows = pd.read_csv(path_of("history/bike_hour.csv"))
    rows[TIME] = pd.to_datetime(rows["dteday"]) + pd.to_timedelta(rows["hr"], unit="h")
    return rows.drop(columns=["instant", "dteday", "casual", "registered"])


def _elec() -> pd.DataFrame:
    rows = pd.read_csv(path_of("history/elec.csv"))
    rows[TIME] = pd.date_range("1996-05-07", periods=len(rows), freq="30min")
    return rows


def _metro() -> pd.DataFrame:
    rows = pd.read_csv(path_of("history/metro_traffic.csv"), keep_default_na=False)
    rows[TIME] = pd.to_datetime(rows.pop("date_time"))
    return rows[rows[TIME] >= "2016"].drop_duplicates(TIME).sort_values(TIME).reset_index(drop=True)


HISTORIES = {
    each.name: each
    for each in (
        History("bike", _bike, "cnt", quantity="temp", code="workingday"),
        History("elec", _elec, "class", quantity="nswprice", code="period"),
        History("metro", _metro, "traffic_volume", quantity="temp", code="weather_main"),
    )
}


def write_project(folder: Path, history: History, rows: pd.DataFrame, setting: str) -> Path:
    """Returns the spec's file."""
    rows.to_csv(folder / "data.csv", index=False)
    spec = {
        "name": history.name,
        "data": {"path": "data.csv", "target": history.target},
        **(SETTINGS | SWEEP)[setting],
    }
    (file := folder / "retrainer.yaml").write_text(json.dumps(spec))
    return file
