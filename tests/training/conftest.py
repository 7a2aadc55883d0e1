import pytest

from tests.trainers import trainer_in


@pytest.fixture
def train(tmp_path, monkeypatch):
    return trainer_in(tmp_path, monkeypatch)


@pytest.fixture
def logged(tmp_path, monkeypatch, warm_jobs):
    """Points trainers at an MLflow store. Returns a function that gives the latest run, with its curves."""
    import mlflow

    from retrainer.backends.local.mlflow_store.database import open_client
    from retrainer.backends.local.state.layout import Layout

    (layout := Layout(tmp_path / "state")).create()
    client = open_client(layout)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", client.tracking_uri)
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", client.create_experiment("test", str(tmp_path / "artifacts")))

    def latest():
        run = mlflow.last_active_run()
        history = {name: client.get_metric_history(run.info.run_id, name) for name in run.data.metrics}
        return run.data, {
            name: {each.step: each.value for each in values} for name, values in history.items()
        }

    return latest
