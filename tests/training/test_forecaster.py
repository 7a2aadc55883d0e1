"""What a model of series answers, and what it may read."""

import numpy as np
import pandas as pd
import pytest

from retrainer.programs.metrics.weighted_rows import WeightedRows
from retrainer.programs.portable import portable
from tests.series import prepare_panel, sales

ANSWERS = ["prediction", "lower", "upper"]
ALL = sales(60)
PAST, NEXT = ALL[ALL.month < "2023"], ALL[ALL.month.between("2023", "2023-03-01")]
ASKED = NEXT[["shop", "month", "promo"]]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return prepare_panel(tmp_path_factory.mktemp("panel"), PAST, known=("promo",)).fit()


def test_it_beats_seasonal_naive_and_learns_from_a_known_column(model):
    found = model.forecast(ASKED).set_axis(NEXT.index)
    assert list(found.seasonal_naive) == list(ALL.sales[NEXT.index - 12])
    assert abs(found.prediction - NEXT.sales).mean() < 0.4 * abs(found.seasonal_naive - NEXT.sales).mean()
    assert ((found.lower < found.prediction) & (found.prediction < found.upper)).all()
    lift = model.predict(ASKED.assign(promo=1)).prediction / model.predict(ASKED.assign(promo=0)).prediction
    assert 1.15 < lift.median() < 1.4


@pytest.mark.parametrize("seed", range(3))
def test_no_value_after_the_forecasts_date_changes_it(model, seed):
    noise = np.random.RandomState(seed).rand(len(ALL)) * 1000
    is_later, is_beyond = ALL.month > "2023", ALL.month > "2023-03-01"
    changed = ALL.assign(
        sales=ALL.sales.mask(is_later, noise), visitors=noise, promo=ALL.promo.mask(is_beyond, 5)
    )
    plain = model.predict(ASKED)[ANSWERS].to_numpy()
    for rows in (pd.concat([changed, ASKED]), changed.loc[NEXT.index]):
        np.testing.assert_allclose(model.predict(rows)[ANSWERS], plain, rtol=1e-9)


def test_nor_does_any_held_out_value_change_the_model_that_is_judged(tmp_path):
    changed = PAST.assign(sales=PAST.sales.mask(PAST.month > "2022-03-01", 7), visitors=0)
    asked = PAST[PAST.month.between("2022-04", "2022-06-01")][["shop", "month"]]
    one, other = (prepare_panel(tmp_path, each).fit(part="train").predict(asked) for each in (PAST, changed))
    pd.testing.assert_frame_equal(one, other)


def test_it_starts_from_the_history_that_is_sent_and_one_series_does_not_depend_on_the_others(model):
    asked = ALL[ALL.month.between("2023-04", "2023-06-01")].drop(columns="sales")
    with pytest.raises(
        ValueError, match="s0 at 2023-04-01 is beyond the horizon of 3 months, which ends at 2023-03-01"
    ):
        model.predict(asked)
    found = model.predict(pd.concat([NEXT, asked]))
    assert list(found.index) == list(asked.index)
    pd.testing.assert_frame_equal(
        model.predict(pd.concat([PAST, NEXT, asked]).query("shop == 's4'")), found.query("shop == 's4'")
    )
    higher = model.predict(pd.concat([NEXT.assign(sales=NEXT.sales * 1.5), asked]))
    assert (higher.prediction > found.prediction).mean() > 0.9


def test_one_old_row_of_history_hides_none_of_the_values_that_the_model_carries(model):
    found = model.predict(pd.concat([PAST.query("month == '2021-05-01'"), ASKED]))
    np.testing.assert_allclose(found[ANSWERS], model.predict(ASKED)[ANSWERS])


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (ASKED.drop(columns="promo"), "known column 'promo' has no value for shop s0 at 2023-01-01"),
        (ASKED.drop(columns="shop"), "needs columns that the rows lack"),
        (ASKED.assign(month=None), "holds no time"),
        (ASKED.assign(month="2090-01-01", shop="new"), "beyond the horizon"),
        (
            pd.concat([PAST.head(1).assign(month="1900-01-01"), ASKED.assign(month="2200-01-01")]),
            "beyond the horizon",
        ),
    ],
)
def test_rows_that_it_cannot_forecast_are_refused(model, rows, message):
    with pytest.raises(ValueError, match=message):
        model.predict(rows)


def test_rows_that_are_ages_apart_are_refused_before_they_fill_the_memory(model):
    rows = pd.DataFrame({"shop": np.arange(6000) // 2, "month": ["1801-01-01", "2098-01-01"] * 3000})
    with pytest.raises(ValueError, match="too far apart"):
        model.predict(rows)


def test_gaps_short_ended_new_constant_and_sparse_series_all_get_a_forecast(tmp_path):
    random, one = np.random.RandomState(0), PAST[PAST.shop == "s0"]
    others = {
        "gaps": one.sample(frac=0.7, random_state=0),
        "late": one.tail(5),
        "single": one.tail(1),
        "ended": one.head(20),
        "constant": one.assign(sales=7),
        "dead": one.assign(sales=0),
        **{f"sparse{n}": one.assign(sales=random.poisson(0.4, 48)) for n in range(8)},
    }
    model = prepare_panel(
        tmp_path, pd.concat([PAST, *(each.assign(shop=n) for n, each in others.items())])
    ).fit()
    asked = pd.DataFrame({"shop": [*others, "unheard of"], "month": "2023-01-01"})
    found = model.predict(asked).set_index("shop")[ANSWERS]
    assert ((found.lower >= 0) & (found.lower <= found.prediction) & (found.prediction <= found.upper)).all()
    assert found.prediction[["constant", "dead"]].to_list() == pytest.approx([7, 0], abs=1e-3)
    assert found.prediction[["gaps", "late", "single"]].to_list() == pytest.approx(
        [one.sales.iloc[-1]] * 3, rel=0.4
    )
    assert (found.filter(like="sparse", axis=0).lower == 0).all()
    assert found.filter(like="sparse", axis=0).prediction.max() < 1
    assert found.upper["unheard of"] > 10 * found.lower["unheard of"]


@pytest.mark.parametrize("name", ["auto", "theta", "exponential_smoothing", "gradient_boosting"])
def test_one_short_series_is_enough_for_any_model(tmp_path, name):
    model = prepare_panel(tmp_path, sales(20, 1).drop(columns="shop"), ids=()).fit(name, "train")
    assert model.predict({"month": ["2020-06-01"]}).prediction.between(100, 200).all()


def test_the_metrics_are_those_of_the_textbook():
    truth, predicted = np.array([10.0, 20, 0, 5]), np.array([12.0, 16, 1, 5])
    bounds = np.column_stack([predicted - 1, predicted + 1])
    scores = WeightedRows(truth, predicted, scales=np.array([2, 2, 0, np.nan]), bounds=bounds).all_scores()
    pinball = 0.5 * 7 + (0.9 * 1 + 0.1 * 5 + 0 + 0.1 * 1) + (0.1 * 3 + 0.9 * 3 + 0.1 * 2 + 0.1 * 1)
    assert [scores[name] for name in ("mase", "wape", "quantile_loss")] == pytest.approx(
        [1.5, 0.2, 2 * pinball / 105]
    )


def in_chronos(folder, tmp_path):
    rows = PAST.assign(event=np.where(PAST.promo, "fair", ""))
    chronos = portable("forecast.pretrained").Chronos(folder, "tiny", [1])
    model = prepare_panel(tmp_path, rows.drop(index=[5, 46]), known=("promo", "event")).fit(
        "chronos", chronos=chronos
    )
    return chronos, model, ASKED.assign(event=np.where(ASKED.promo, "fair", "unheard of"))


def test_chronos_reads_known_columns_and_no_other_series(tmp_path, chronos_model):
    _, model, asked = in_chronos(chronos_model, tmp_path)
    found = model.predict(asked).prediction
    np.testing.assert_allclose(model.predict(asked.tail(3)).prediction, found.tail(3), rtol=1e-5)
    assert (model.predict(asked.assign(promo=9)).prediction != found).all()


@pytest.mark.gpu
def test_chronos_gives_on_a_gpu_what_it_gives_on_a_cpu(tmp_path, chronos_model):
    import torch

    if not torch.cuda.is_available():
        pytest.skip("needs an NVIDIA GPU")
    chronos, model, asked = in_chronos(chronos_model, tmp_path)
    found = model.predict(asked).prediction
    assert chronos.network.model.device.type == "cuda"
    chronos.network.model.to("cpu")
    np.testing.assert_allclose(model.predict(asked).prediction, found, rtol=1e-4)
