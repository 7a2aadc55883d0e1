"""The server of histories and reports."""

import httpx

from retrainer.deployments.servers.pages import pages_server


def test_it_gives_only_reports_and_only_to_this_machine_with_prefects_password(project):
    project.workspace.connect(project.spec())
    with (
        pages_server([project.spec], dict, 0, "admin:sé:cret") as url,
        httpx.Client(base_url=url, auth=("admin", "sé:cret"), trust_env=False) as client,
    ):
        (folder := project.home / "reports/churn/run").mkdir()
        (folder / "report.html").write_text("A report")
        assert all("No model" in client.get(each).text for each in ("/", "/churn/history.html"))
        page = "/churn/run/report.html"
        assert client.get(page).text == "A report"
        for pasted in (("", "admin:sé:cret"), ("anyone", "admin:sé:cret"), ("admin:sé:cret", "")):
            assert client.get(page, auth=pasted).text == "A report"
        refused = [
            client.get(page, auth=None),
            client.get(page, auth=("admin", "wrong")),
            client.get(page, headers={"host": "rebound.invalid"}),
            client.get(page, headers={"origin": "http://other.invalid"}),
            client.put(page, content="Changed"),
            client.get("/churn/%2e%2e/%2e%2e/mlflow.db"),
        ]
        assert [each.status_code for each in refused] == [401, 401, 403, 403, 405, 404]
