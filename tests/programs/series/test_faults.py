"""The checks of a panel's new rows."""

import numpy as np
import pandas as pd
import pytest

from retrainer.programs.portable.forecast.columns import prepared
from retrainer.programs.portable.forecast.panel import Panel
from retrainer.programs.series.faults import faults_in
from retrainer.programs.series.survey import Series
from tests.series import prepare_panel, sales


def faults(columns, rows, since):
    def series(cells):
        return Series.of(columns, prepared(cells.astype(str).reset_index(drop=True)))

    return faults_in(series(rows), series(since).panel)


NEW = sales().month > "2022-09-01"


@pytest.mark.parametrize(
    ("spoiled", "text"),
    [
        (lambda r: r.assign(sales=r.sales.mask(NEW, r.sales * 100)), "times its usual level from 2022-10-01"),
        (lambda r: r.assign(sales=r.sales.mask(NEW, r.sales / 1000)), "as if its unit had changed"),
        (lambda r: r.assign(sales=r.sales.mask(NEW, r.sales * 2.2)), "as if its unit had changed"),
        (lambda r: r.assign(sales=r.sales * 100), "Old values of 'sales' are now 100 times"),
        (lambda r: r.assign(sales=r.sales.mask(NEW & (r.shop == "s2"), r.sales * 10)), "shop s2 is"),
        (lambda r: r[r.month != "2022-11-01"], "12 of 12 series have no value at 2022-11-01"),
        (
            lambda r: r.assign(sales=r.sales.mask(NEW & (r.shop == "s2"), 0)),
            "shop s2 reports 0 from 2022-10-01",
        ),
        (lambda r: r.assign(sales=r.sales.mask(NEW, -r.sales)), "as if its unit had changed"),
        (lambda r: r[~NEW | (r.shop < "s4")], "6 of 12 series have no value from 2022-10-01"),
        (lambda r: r, None),
        (lambda r: r[(r.month != "2022-11-01") | (r.shop != "s2")], None),
        (lambda r: r[~NEW | (r.shop != "s2")], None),
        (lambda r: pd.concat([r, r.tail(2).assign(shop="new", sales=0)]), None),
    ],
)
def test_a_changed_unit_a_missing_time_and_zeros_are_named(tmp_path, spoiled, text):
    found = faults(prepare_panel(tmp_path, sales()).columns, spoiled(sales()), sales()[~NEW])
    assert [text in each.text for each in found] == ([True] if text else [])


def test_a_first_christmas_with_its_rush_and_its_closed_days_is_no_fault(tmp_path):
    days = pd.date_range("2023-06-01", "2024-01-05")
    rush = np.interp(np.arange(len(days)), [175, 205, 206, 209], [1, 3, 1.5, 1]) * (
        1 + 0.3 * (days.weekday == 5)
    )
    rows = pd.concat(
        pd.DataFrame({"shop": n, "month": days.astype(str), "sales": 200 * n * rush}) for n in (1, 2, 3)
    )
    rows = rows[rows.month != "2023-12-26"].assign(sales=lambda r: r.sales.mask(r.month == "2023-12-25", 0))
    columns = prepare_panel(tmp_path, rows).columns
    for end in ("2023-12-24", "2023-12-25", "2024-01-05"):
        assert faults(columns, rows[rows.month <= end], rows[rows.month < "2023-12-01"]) == []


def test_no_month_of_the_store_sales_is_stopped(tmp_path, shared_data):
    rows = pd.read_csv(shared_data / "series/Walmart_Store_sales.csv").rename(
        columns={"Weekly_Sales": "sales"}
    )
    found = prepare_panel(tmp_path, rows, "Date", 8, ("Store",))
    whole, frequency = Series.of(found.columns, found.part("refit")), found.columns.frequency
    weeks = (whole.rows.tick - whole.rows.tick.min()) // 7
    for end in range(20, 143, 2):
        today = Series(found.columns, whole.cells, whole.rows, Panel(whole.rows[weeks <= end], frequency))
        assert faults_in(today, Panel(whole.rows[weeks <= end - 4], frequency)) == []
