"""Without Microsoft's schemas the stand-in checks no request's body. This then skips, and says so."""

import os
from types import SimpleNamespace

import pytest

from tests.stand_in import schemas
from tests.stand_in.web import RefusalError

pytestmark = pytest.mark.skipif(
    not os.environ.get("RETRAINER_TEST_DATA"),
    reason="no request was checked against the ARM schemas: RETRAINER_TEST_DATA names no folder with them",
)


def check(**properties):
    request = SimpleNamespace(query={"api-version": "2023-04-01-preview"}, body={"properties": properties})
    schemas.check(request, "workspaces_data_versions")


def test_a_body_is_refused_only_if_the_arm_schemas_lack_one_of_its_fields():
    check(dataType="uri_file", dataUri="azureml://datastores/d/paths/p")
    with pytest.raises(RefusalError, match="dataUrl"):
        check(dataType="uri_file", dataUrl="azureml://datastores/d/paths/p")
