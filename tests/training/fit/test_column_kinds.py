"""Categories with many values, and free text, in every trainer."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from retrainer.programs.dataset.text_kinds import is_free_text
from tests.trainers import ITERATIVE, together

pytestmark = together
MODELS = ["auto", "linear", "gradient_boosting", "extra_trees", "blend", "kernel", "neural_network"]
QUICK = {"xgboost": ["--n-estimators=150"], "extra_trees": ["--n-estimators=20"]}
KINDS = [
    *MODELS,
    "xgboost",
    *(pytest.param(each, marks=pytest.mark.slow) for each in ("catboost", "pytorch", "tensorflow")),
]


def fitted(train, kind, frame, *words):
    if kind in ITERATIVE:
        return train(kind, frame, "y", *QUICK.get(kind, ["--epochs=15", "--learning-rate=0.005"]), *words)
    return train("sklearn", frame, "y", f"--model={kind}", *QUICK.get(kind, ()), *words)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.slow
def test_many_towns_are_learned_and_as_many_codes_of_noise_are_not(train, kind):
    random, rows = np.random.default_rng(0), 6000
    effects, towns = random.normal(0, 10, 400), random.integers(0, 400, rows)
    frame = pd.DataFrame({"town": [f"town {n}" for n in towns], "a": random.normal(size=rows).round(3)})
    frame["noise"] = [f"n{n}" for n in random.integers(0, 2000, rows)]
    frame["y"] = effects[towns] + 3 * frame.a + random.normal(size=rows)

    model = fitted(train, kind, frame[:4800])

    # The noise is 1, and a model that cannot tell the towns apart has about 8.
    assert np.sqrt(np.mean((model.predict(frame[4800:]) - frame.y[4800:]) ** 2)) < 1.9
    assert abs(model.predict(pd.DataFrame({"town": ["new"], "a": [0], "noise": [None]}))[0]) < 5


@pytest.mark.parametrize("kind", ["gradient_boosting", "blend", "xgboost"])
@pytest.mark.parametrize("own", ["device {}", "a note on customer x{0}y of z{0}w"])
def test_a_value_that_belongs_to_one_group_does_not_leak_its_label(train, kind, own):
    random, group = np.random.default_rng(0), np.arange(300).repeat(4)
    risk = random.normal(size=300)
    frame = pd.DataFrame({"g": group, "risk": (risk[group] + random.normal(0, 0.1, 1200)).round(3)})
    frame["y"] = (risk + random.normal(0, 0.6, 300) > 0)[group]
    frame["own"] = [own.format(each) + f" {n}" * ("note" in own) for n, each in enumerate(group)]

    model = fitted(train, kind, frame[:800], "--key=g")

    assert roc_auc_score(frame.y[800:], model.get_raw_model().predict_proba(frame[800:])[:, 1]) > 0.8


@pytest.mark.parametrize("kind", ["auto", "gradient_boosting", "xgboost"])
@pytest.mark.parametrize("words", [["--weight-column=w"], ["--time=day", "--half-life=0.05"]])
def test_rows_that_hardly_count_do_not_set_a_towns_mean(train, kind, words):
    random, current = np.random.default_rng(0), np.arange(4000) >= 2000
    effects, towns = random.normal(0, 5, 110), random.integers(0, 110, 4000)
    frame = pd.DataFrame({"town": [f"town {n}" for n in towns], "a": random.normal(size=4000).round(3)})
    frame["y"] = np.where(current, 1, -1) * effects[towns] + random.normal(size=4000)
    more = {"w": current * 1} if len(words) == 1 else {"day": pd.date_range("2010-01-01", periods=4000)}
    frame = frame.assign(**more)

    model = fitted(train, kind, frame[:3700], *words)

    # With all rows counted alike, each town's mean is about 0, and the error about 5.
    assert np.sqrt(np.mean((model.predict(frame[3700:]) - frame.y[3700:]) ** 2)) < 2


def test_a_text_that_only_one_class_has_is_reported_as_a_leak(train, capsys):
    frame = tickets(300).assign(size=np.arange(300) % 7, y=np.arange(300) % 3 == 0)
    frame.loc[~frame.y, "ticket"] = None

    fitted(train, "linear", frame)

    assert "'y' follows almost exactly from 'ticket' alone" in capsys.readouterr().out


def tickets(rows, seed=0):
    random = np.random.default_rng(seed)
    topics = {
        "billing": ["invoice", "refund", "charged"],
        "login": ["password", "locked", "username"],
        "delivery": ["parcel", "late", "courier"],
    }
    filler = [
        "please",
        "help",
        "me",
        "with",
        "my",
        "today",
        "again",
        "the",
        "account",
        "order",
        "thanks",
        "why",
    ]
    topic = random.choice(list(topics), rows)
    texts = [
        " ".join(random.permutation([*random.choice(filler, 5), random.choice(topics[each])]))
        for each in topic
    ]
    return pd.DataFrame({"ticket": texts, "y": topic})


@pytest.mark.parametrize("kind", KINDS)
def test_free_text_is_learned_from_alone_and_beside_other_columns(train, kind):
    frame = tickets(700)
    model = fitted(train, kind, frame[:500])
    assert (model.predict(frame[500:]) == frame.y[500:]).mean() > 0.95
    assert len(model.predict(pd.DataFrame({"ticket": [None, "", 7, "未知"]}))) == 4

    frame["size"] = np.random.default_rng(1).normal(size=700).round(3)
    frame["y"] = 10 * (frame.y == "login") + 5 * frame["size"]
    frame.loc[::50, "ticket"] = None
    errors = fitted(train, kind, frame[:500]).predict(frame[500:]) - frame.y[500:]
    assert np.median(abs(errors)) < 1.3


def test_text_that_says_nothing_does_not_spoil_the_other_columns(train):
    frame = tickets(900).assign(size=np.random.default_rng(1).normal(size=900).round(3))
    frame["y"] = frame["size"] > 0

    assert (fitted(train, "auto", frame[:600]).predict(frame[600:]) == frame.y[600:]).mean() > 0.95


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda n: f"the parcel number {n} came late", True),
        (lambda n: f"荷物が届きません{n}", True),
        (lambda n: f"the parcel came late {n % 5}", False),
        (lambda n: f"Ann Lee{n}", False),
        (lambda n: f"ann.lee.{n}@mail.example.com", False),
        (lambda n: f"https://example.com/a/b/{n}", False),
        (lambda n: f"ab-cd-ef-{n}", False),
        (lambda n: f"[urgent] the parcel number {n} came late", True),
        (lambda n: f'["red", "green", "blue", "{n}"]', False),
    ],
)
def test_only_plain_prose_is_taken_for_free_text(make, expected):
    assert is_free_text(pd.Series([*map(make, range(200)), ""])) == expected


def test_short_text_can_be_declared(train):
    frame = tickets(400)
    frame["ticket"] = [f"{each[:4]}{n}" for n, each in enumerate(frame.y)]

    model = fitted(train, "auto", frame[:300], '--reading={"types": {"ticket": "free_text"}}')

    assert (model.predict(frame[300:]) == frame.y[300:]).all()


@pytest.mark.slow
def test_the_default_sorts_real_questions_by_their_text_alone(train, shared_data):
    known, new = (pd.read_csv(shared_data / f"text/banking77_{each}.csv") for each in ("train", "test"))

    assert (train("sklearn", known, "category").predict(new) == new.category).mean() >= 0.87
