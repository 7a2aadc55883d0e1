"""The spec's `forecasting`, with the names that Azure AutoML gives these keys."""

from dataclasses import asdict
from typing import Any

from pydantic import Field

from retrainer.core.spec.sections.base import Section, Text, Texts
from retrainer.programs.dataset.column_roles import Forecast


class Forecasting(Section):
    time_column_name: Text
    forecast_horizon: int = Field(ge=1, le=1024)
    time_series_id_column_names: Texts = ()
    known_at_forecast_time: Texts = ()
    # In rows of one series. The default follows from the times.
    seasonality: int | None = Field(None, ge=1, le=2016)

    @property
    def settings(self) -> dict[str, Any]:
        """As the preparation of the data takes them."""
        columns = self.time_series_id_column_names, self.known_at_forecast_time
        return asdict(Forecast(self.time_column_name, self.forecast_horizon, *columns, self.seasonality))
