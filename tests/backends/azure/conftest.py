import pytest
from azure.core.pipeline.transport import RequestsTransport
from azure.storage.blob import ExponentialRetry


@pytest.fixture
def no_waiting(monkeypatch):
    """Each of the libraries' retries still happens, without its pause."""
    monkeypatch.setattr(RequestsTransport, "sleep", lambda self, seconds: None)
    monkeypatch.setattr(ExponentialRetry, "get_backoff_time", lambda self, settings: 0)
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR", "0")
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_BACKOFF_JITTER", "0")
