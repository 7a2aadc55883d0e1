"""What `serve` does for the disk."""

import shutil
from types import SimpleNamespace

from retrainer.deployments.serve.housekeeping import Housekeeper


def test_a_disk_that_fills_is_cleaned_at_once_and_told_of_once(
    project, deploy, inbox, monkeypatch, warm_jobs
):
    project.write_script(notify={"webhook": inbox.url, "events": ["disk_low"]})
    project.run()
    (unused := project.home / "code/0123456789abcdef").mkdir()
    keeper = Housekeeper(project.home, [deploy(project).served])
    keeper.tend()
    assert (unused.exists(), inbox.events()) == (True, [])

    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=5e8, total=1e11))
    keeper.tend()
    keeper.tend()

    assert (unused.exists(), inbox.events()) == (False, ["retrainer.disk.low"])
