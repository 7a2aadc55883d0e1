"""Tokens, storage secrets, and errors in the shapes that the service gives them."""

import time

import pytest
from azure.core.credentials import AccessToken

from retrainer.backends.azure.client import sdk_private
from retrainer.backends.azure.client.blobs import Blobs, folder_of
from retrainer.backends.azure.client.errors import ConflictError, NotFoundError, PrivateLinkError
from retrainer.backends.azure.client.login import TokenCache
from retrainer.core.errors import RetrainerError, TransientError
from tests.stand_in.access import BLOB_WRITER
from tests.stand_in.credential import Credential
from tests.stand_in.web import RefusalError, UserError

pytestmark = [pytest.mark.azure, pytest.mark.usefixtures("no_waiting")]


def write_and_read(cloud):
    blobs, path = Blobs(cloud.workspace.session), folder_of("churn") / "file"
    blobs.upload(path, b"text")
    return blobs.read(path)


def test_the_sdks_private_parts_are_where_they_were(cloud, azure):
    session = cloud.workspace.session
    with pytest.raises(NotFoundError):
        session.call("read", lambda client: sdk_private.run_history(client, "absent"))
    assert (sdk_private.resource_manager(), sdk_private.authority().rstrip("/")) == (azure.url, azure.url)


def test_mlflow_calls_share_a_token_until_it_is_refused(cloud, azure):
    session = cloud.workspace.session

    def search():
        session.call("search", lambda _: session.mlflow.search_experiments(max_results=1))

    search()
    before = len(Credential.asked)
    for _ in range(5):
        search()
    assert len(Credential.asked) == before
    azure.tokens_from = time.time()
    search()
    assert len(Credential.asked) == before + 1


def test_a_token_is_kept_by_scope_and_never_past_its_end_or_a_challenge():
    class Counting:
        lifetime, calls = 3600, 0

        def get_token(self, *scopes, **options):
            self.calls += 1
            return AccessToken(f"{scopes[0]}{self.calls}", int(time.time()) + self.lifetime)

    cache = TokenCache(source := Counting())
    assert [cache.get_token(scope).token for scope in "aab"] == ["a1", "a1", "b2"]
    source.lifetime = 60
    assert [cache.get_token("a", claims="x").token, cache.get_token("a").token] == ["a3", "a4"]


@pytest.mark.parametrize("refusal", [UserError(400, "KeyVaultError", "No."), 403, 404, 500], ids=str)
def test_storage_is_reached_with_the_login_whenever_its_secret_cannot_be_had(cloud, azure, refusal):
    azure.inject(refusal, "list_secrets", times=100)
    assert write_and_read(cloud) == b"text"


def test_an_outage_of_secrets_is_not_taken_for_a_missing_role(cloud, azure):
    azure.roles.remove(BLOB_WRITER)
    azure.inject(503, "list_secrets", times=100)
    with pytest.raises(TransientError, match="read the datastore"):
        write_and_read(cloud)


@pytest.mark.parametrize("status", [401, 502])
def test_a_private_link_is_named_whatever_its_status(cloud, azure, status):
    azure.private_link = status
    with pytest.raises(PrivateLinkError, match=r"(?s)private link keeps this machine out.*virtual network"):
        cloud.workspace.connect(cloud.spec())


@pytest.mark.parametrize(
    ("code", "remedy"),
    [
        ("AuthorizationFailure", "firewall or private link"),
        ("KeyBasedAuthenticationNotPermitted", "system-datastores-auth-mode identity"),
        ("AuthorizationPermissionMismatch", BLOB_WRITER),
    ],
)
def test_each_refusal_of_storage_has_its_own_remedy(cloud, azure, code, remedy):
    azure.inject(RefusalError(403, code), "HEAD blobs")
    with pytest.raises(RetrainerError) as failure:
        write_and_read(cloud)
    assert remedy in failure.value.remedy


@pytest.mark.parametrize(
    ("code", "kind", "remedy"),
    [("Conflict", ConflictError, "again"), ("ClusterMinNodesExceedCoreQuota", RetrainerError, "more quota")],
)
def test_the_code_that_a_user_error_nests_decides_its_kind(cloud, azure, code, kind, remedy):
    azure.inject(UserError(400, code, "It cannot be done."), "put_compute")
    with pytest.raises(RetrainerError) as failure:
        cloud.workspace.resources.ensure_compute(cloud.spec("compute.name=cpu"))
    assert (type(failure.value), remedy in failure.value.remedy) == (kind, True)
