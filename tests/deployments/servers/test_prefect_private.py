import inspect

from retrainer.deployments.servers import prefect_private


def test_the_server_is_built_from_the_arguments_that_we_give(monkeypatch):
    # Building the real one takes seconds, and `final` strips Prefect's routers for the whole process.
    monkeypatch.setattr(prefect_private, "create_app", inspect.signature(prefect_private.create_app).bind)
    given = prefect_private.server_app(ephemeral=True).arguments
    assert (set(given), given["ephemeral"]) == ({"settings", "ephemeral", "final"}, True)
