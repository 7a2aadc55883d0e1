from datetime import UTC, datetime

import pytest

from retrainer.core.data.comparability import why_incomparable
from retrainer.core.records import ModelVersion
from tests.project import customers
from tests.records import dataset, lineage


def relabelled(**names):
    return customers().replace({"churn": names})


def with_some(label):
    frame = customers()
    frame.loc[:20, "churn"] = label
    return frame


@pytest.mark.parametrize(
    ("frame", "changes", "why"),
    [
        (customers(400), [], None),
        (customers(), ["data.drop=[plan]", "split.fraction=0.1"], None),
        (with_some("paused"), [], None),
        (relabelled(yes="1", no="0"), [], "labels 'no', 'yes', and they are now '0', '1'"),
        (relabelled(yes="left"), [], "labels"),
        (with_some("Yes"), [], None),
        (relabelled(yes="Yes"), [], "labels"),
        (customers(), ["split.fraction=0.3"], None),
        (customers(), ["data.target=plan"], "classification of 'churn'"),
    ],
)
def test_a_champion_is_judged_only_where_that_is_fair(project, frame, changes, why):
    trained = lineage(dataset(project), "churn-train-a-1")
    champion = ModelVersion(
        name="churn", version=1, path=project.home, created=datetime.now(UTC), lineage=trained
    )
    project.write_data(frame)
    found = why_incomparable(champion, dataset(project, *changes, champion=champion))
    assert found is None if why is None else why in found
