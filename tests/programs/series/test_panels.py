"""Finding a panel's frequency, refusing bad ones, and choosing the holdout."""

import numpy as np
import pandas as pd
import pytest

from retrainer.core.errors import UsageError
from retrainer.core.spec import load_spec
from retrainer.core.spec.scaffold import draft_spec
from retrainer.core.spec.sections.data import DataReading
from retrainer.programs.common.errors import InputError
from tests.project import customers
from tests.series import DATA, FORECASTING, prepare_panel, sales


def over(times):
    values = 100 + np.random.RandomState(0).rand(len(times)).round(3)
    return pd.concat([pd.DataFrame({"shop": shop, "month": times, "sales": values}) for shop in "ab"])


def dates(freq, start="2021-01-04", **more):
    return list(pd.date_range(start, periods=121, freq=freq, **more).astype(str))


@pytest.mark.parametrize(
    ("times", "step", "season"),
    [
        (dates("15min"), "15 minutes", 96),
        (dates("h"), "1 hour", 24),
        (dates("D"), "1 day", 7),
        (dates("B"), "1 day", 5),
        (dates(pd.offsets.CustomBusinessDay(weekmask="1111110")), "1 day", 6),
        (dates("W-FRI"), "1 week", 52),
        (dates("28D"), "4 weeks", 13),
        (dates("MS"), "1 month", 12),
        (dates("ME"), "1 month", 12),
        (dates("QE"), "1 quarter", 4),
        (dates("YS", "1900-06-01"), "1 year", 1),
        ([int(each[:7].replace("-", "")) for each in dates("MS")], "1 month", 12),
        (list(range(121)), "1 step", 1),
    ],
)
def test_the_frequency_and_the_season_come_from_the_times_and_give_the_next_one(
    tmp_path, times, step, season
):
    rows = over(times[:-1]).sample(frac=0.95, random_state=1)
    found = prepare_panel(tmp_path, pd.concat([rows, over(times[-2:-1])]).drop_duplicates(["shop", "month"]))
    assert (found.summary["series"]["step"], found.summary["series"]["season"]) == (step, season)
    assert list(found.fit("seasonal_naive").example["month"].astype(str)) == [str(times[-1])] * 2


def test_local_midnights_are_a_day_apart_although_the_clocks_change(tmp_path):
    found = prepare_panel(tmp_path, over(dates("D", tz="Europe/Berlin")))
    assert found.summary["series"]["step"] == "1 day"


def weekly_among_daily():
    return pd.concat([over(dates("D")), over(dates("W")[:15]).assign(shop=lambda rows: rows.shop + "2")])


def without_zeros():
    rows = over(dates("D")).assign(sales=np.random.RandomState(0).poisson(0.7, 242))
    return rows[rows.sales > 0]


@pytest.mark.parametrize(
    ("rows", "more", "message"),
    [
        (pd.concat([sales(), sales().tail(1)]), {}, "two rows for shop s11 at 2022-12-01"),
        (sales(), {"ids": ()}, "two rows for sales at 2019-01-01.*time_series_id_column_names"),
        (weekly_among_daily(), {}, "mixes frequencies. Most rows are 1 day apart, but not those of shop a2"),
        (over([*dates("W")[:60], "2022-03-01"]), {}, "mixes frequencies"),
        (over([*dates("MS", "2015-01-01")[:60], *dates("D", "2020-01-01")]), {}, "mixes frequencies"),
        (sales(), {"horizon": 60}, "horizon of 60 months is too long for a history of 48 months"),
        (sales().replace({"month": {"2020-05-01": ""}}), {}, "'month' holds no time in 12 of the rows"),
        (
            sales().replace({"month": {"2020-05-01": "2090-05-01"}}),
            {},
            "at 2090-05-01 comes 809 months after",
        ),
        (over([2021_00 + n for n in range(1, 53)]), {}, "jump at the end of a year"),
        (sales().assign(sales="many"), {}, "needs numbers in 'sales'"),
        (sales(), {"known": ("sales",)}, "gives 'sales' two parts"),
        (sales().replace({"shop": {"s1": ""}}), {}, "'shop' names no series in 48 of the rows"),
        (without_zeros(), {}, "zeros seem to be left out"),
    ],
)
def test_a_panel_that_cannot_be_forecast_is_refused_with_the_cause(tmp_path, rows, more, message):
    with pytest.raises(InputError, match=message):
        prepare_panel(tmp_path, rows, **more)


def test_a_known_column_must_reach_through_the_horizon_of_each_series_that_goes_on(tmp_path):
    def finding(rows):
        return prepare_panel(tmp_path, rows, known=("promo",)).summary["findings"].get("known_columns", "")

    rows = sales(future=3)
    assert finding(rows[(rows.shop != "s3") | (rows.month < "2021")]) == ""
    assert "'promo' should be known for the next 3 months, but is missing for shop s0 at 2023-01" in finding(
        sales()
    )
    assert "shop s11 at 2023-03-01" in finding(
        rows.assign(promo=rows.promo.mask(rows.index == len(rows) - 1))
    )
    # Its actual value has come in a later row.
    assert finding(pd.concat([sales(47, future=4), sales().query("month == '2022-12-01'")])) == ""


@pytest.mark.parametrize(
    ("months", "shops", "horizons"), [(20, 12, 1), (36, 12, 2), (90, 12, 3), (90, 300, 1)]
)
def test_the_holdout_is_the_last_horizon_or_several(tmp_path, months, shops, horizons):
    found = prepare_panel(tmp_path, sales(months, shops))
    assert set(found.part("holdout").groupby("shop").size()) == {3 * horizons}
    assert found.part("train").month.max() < found.part("holdout").month.min()
    assert list(found.part("train")) == ["shop", "month", "sales"]


def test_a_series_that_ended_early_is_not_held_out_unless_no_series_end_together(tmp_path):
    rows = sales(20)
    found = prepare_panel(tmp_path, rows[(rows.shop != "s3") | (rows.month < "2020")])
    assert "s3" not in set(found.part("holdout").shop)
    years = rows.shop.str[1:].astype(int) + rows.month.str[:4].astype(int)
    found = prepare_panel(tmp_path, rows.assign(month=years.astype(str) + rows.month.str[4:]))
    assert list(found.part("holdout").groupby("shop").size()) == [3] * 12


def test_init_offers_a_forecast_for_a_panel_and_only_for_that(project):
    def draft(rows, target, horizon=None):
        project.write_data(rows)
        found = draft_spec(project.data_file, target, None, project.folder, DataReading(), horizon)
        project.spec_file.write_text(found.text)
        return found

    rows = pd.concat([sales().assign(item=each) for each in "xy"])
    offered = draft(rows, "sales")
    assert "each of 24 series ('shop', 'item')" in offered.notes[-1]
    assert project.spec().forecasting is None
    project.spec_file.write_text(
        offered.text.replace("# forecasting", "forecasting")
        .replace("\n#   t", "\n  t", 2)
        .replace("#   f", "  f")
    )
    assert (project.spec().forecasting.time_series_id_column_names, project.spec().promote.metric) == (
        ("shop", "item"),
        None,
    )
    draft(sales(), "sales", 6)
    assert project.spec().forecasting.forecast_horizon == 6
    assert "forecast" not in draft(customers(), "usage").text
    with pytest.raises(UsageError, match="not one row for each series and time"):
        draft(customers(), "usage", 6)


@pytest.mark.parametrize(
    "change",
    ["sweep=auto", "train.trainer=xgboost", "split.key=shop", "data.weight=promo", "promote.refit=false"],
)
def test_what_a_forecast_cannot_use_is_refused_with_the_spec(project, change):
    project.write_spec(data=DATA, forecasting=FORECASTING)
    with pytest.raises(UsageError, match="a forecast "):
        load_spec(project.spec_file, [change])
