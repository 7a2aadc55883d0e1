"""A stored record is migrated as it is opened, and one from a later release is refused."""

import json
from typing import ClassVar

import pytest

from retrainer.core.errors import UsageError
from retrainer.core.records import Dataset, JobRequest, VersionedRecord
from tests.records import dataset, request


class Reading(VersionedRecord):
    MIGRATIONS: ClassVar = {
        1: lambda stored: stored | {"meters": stored["feet"] * 0.3},
        2: lambda stored: stored | {"centimeters": stored["meters"] * 100},
    }

    format: int = 3
    centimeters: float


@pytest.mark.parametrize(
    "stored",
    [{"feet": 10}, {"format": 1, "feet": 10}, {"format": 2, "meters": 3}, {"format": 3, "centimeters": 300}],
)
def test_each_earlier_format_opens_as_todays(stored):
    assert Reading.parse(json.dumps(stored).encode()) == Reading(centimeters=300)


def test_a_later_format_is_refused_by_its_files_name():
    with pytest.raises(UsageError, match=r"gauge\.json has format 4, and this release reads up to 3"):
        Reading.parse(b'{"format": 4}', "gauge.json")


def test_every_stored_record_has_a_migration_from_each_earlier_format():
    for kind in VersionedRecord.__subclasses__():
        assert sorted(kind.MIGRATIONS) == list(range(1, kind.model_fields["format"].default)), kind


def test_a_request_that_was_stored_without_its_trainer_gets_it_from_its_fingerprint(project):
    today = request(project)
    stored = today.model_dump_json(exclude={"format", "trainer"})
    assert (JobRequest.parse(stored.encode()), today.trainer) == (today, "sklearn")


def test_a_dataset_that_was_stored_without_its_leaks_gets_them_from_its_finding(project):
    stored = dataset(project).model_dump() | {"findings": {"leaks": "'churn' follows from 'usage'."}}
    assert Dataset.model_validate(stored | {"leaks": None}).leaks == ("usage",)
    assert Dataset.model_validate(stored | {"leaks": []}).leaks == ()
