from functools import partial

import pytest

from tests.promises.releases import RELEASES, unpack


@pytest.fixture(scope="module", params=RELEASES)
def release(request):
    """Each released version in turn."""
    return request.param


@pytest.fixture(scope="session")
def release_source(made_once):
    """Gives a release's folder, which holds `retrainer/` as it is installed, the README and `docs/`."""
    return lambda release: made_once(f"release-{release.replace('.', '-')}", partial(unpack, release))
