"""Dated rows that arrive in batches, and the ways in which a batch goes wrong."""

import numpy as np
import pandas as pd


def orders(rows, first_day=0, *, seed=None, per_day=20):
    """`churn` and `spend` both follow from the features, with noise."""
    random = np.random.default_rng(first_day if seed is None else seed)
    usage, price = random.normal(size=rows).round(4), random.lognormal(3, 0.4, rows).round(2)
    plan, channel = random.choice(["basic", "plus", "pro"], rows), random.choice(["shop", "web"], rows)
    signal = usage + 1.5 * np.log(price / 20) + (plan == "pro") - 0.8 * (channel == "web")
    day = pd.Timestamp("2025-01-01") + pd.to_timedelta(first_day + np.arange(rows) // per_day, "D")
    return pd.DataFrame(
        {
            "day": day,
            "month": day.month,
            "usage": usage,
            "price": price,
            "plan": plan,
            "channel": channel,
            "noise": random.normal(size=rows).round(4),
            "churn": np.where(signal + random.normal(scale=0.5, size=rows) > 0, "yes", "no"),
            "spend": (100 + 20 * signal + random.normal(scale=5, size=rows)).round(2),
        }
    )


def flipped(rows):
    return rows.assign(churn=rows["churn"].map({"yes": "no", "no": "yes"}))


def broken_feed(rows):
    return rows.assign(
        price=rows["price"] * 100,
        plan=rows["plan"].str.upper() + "_V2",
        channel=rows["channel"].str[0],
        usage=np.nan,
    )


def partly(spoil, rows, chosen):
    return pd.concat([rows[~chosen], spoil(rows[chosen])]).sort_index()
