"""The public panels, with the last horizon of each series held out."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from benchmarks.public_data import path_of

KEY = ["item_id", "timestamp"]


@dataclass(frozen=True)
class Panel:
    """`columns` are those of the series, the time and the target."""

    file: str
    columns: tuple[str, str, str]
    horizon: int
    season: int

    def rows(self) -> pd.DataFrame:
        """Under AutoGluon's names."""
        file = path_of(f"series/{self.file}")
        rows = (pd.read_parquet(file) if file.suffix == ".parquet" else pd.read_csv(file))[list(self.columns)]
        rows = rows.set_axis([*KEY, "target"], axis="columns").astype({"item_id": str})
        times = pd.to_datetime(rows["timestamp"], dayfirst=self.file.startswith("Walmart"))
        return rows.assign(timestamp=times).sort_values(KEY)

    def write(self, folder: Path) -> None:
        rows = self.rows()
        rows.drop(rows.groupby("item_id").tail(self.horizon).index).to_csv(folder / "train.csv", index=False)

    def judge(self, file: Path) -> tuple[float, float, float]:
        """A forecast's MASE, seasonal naive's, and the share of values within the bounds."""
        rows = self.rows()
        held = rows.groupby("item_id").tail(self.horizon)
        train = rows.drop(held.index)
        changes = train.groupby("item_id")["target"].diff(self.season).abs()
        scale = changes.groupby(train["item_id"]).mean().loc[lambda each: each > 0]
        last = train.groupby("item_id")["target"].agg(lambda each: each.tail(self.season).tolist())
        leads = held.groupby("item_id").cumcount()
        naive = [last[name][n % self.season] for name, n in zip(held["item_id"], leads, strict=True)]
        given = pd.read_csv(file, dtype={"item_id": str}, parse_dates=["timestamp"])
        found = held.assign(naive=naive).merge(given, on=KEY, validate="1:1")
        assert len(found) == len(held)
        ours, theirs = (
            float(((found[name] - found["target"]).abs().groupby(found["item_id"]).mean() / scale).mean())
            for name in ("prediction", "naive")
        )
        return ours, theirs, float(found["target"].between(found["lower"], found["upper"]).mean())


PANELS = {
    "stores": Panel("Walmart_Store_sales.csv", ("Store", "Date", "Weekly_Sales"), 8, 52),
    "tourism": Panel("tourism_monthly.csv", ("series", "month", "visitors"), 24, 12),
    "car parts": Panel("car_parts.csv", ("part", "month", "units"), 12, 12),
    "M4 hourly": Panel("m4_hourly.parquet", ("series_id", "timestamp", "value"), 48, 24),
}
