"""What a run suggests works as it is printed, and what a user's code prints is bounded."""

import re
import shlex
import tracemalloc

import pytest

pytestmark = pytest.mark.usefixtures("prefect_server", "warm_jobs")


def test_suggestions_keep_the_runs_overrides_and_predict_names_its_model(project, cli, monkeypatch):
    monkeypatch.chdir(project.folder)
    project.write_script(promote={"approval": True})
    (project.folder / "NEW_ROWS.csv").write_text("usage,visits,plan\n1,2,pro\n")

    def follow(output, command):
        printed = re.search(f"(?m)^  .*retrainer ({command}.*)", output)[1]
        return cli(*shlex.split(printed))

    waiting = cli("run", "--set", "name=other")[1]
    assert re.search(r"To decide: \S*retrainer model approve \S+ --set name=other,", waiting)
    assert "version 1 of other" in follow(waiting, "model approve")[1]
    _, output, errors = follow(cli("run", "--set", "name=other")[1], "predict")
    assert (output.split(), "Scored with other version 1." in errors) == (["prediction", "yes"], True)


def test_a_flood_of_output_is_cut_in_a_jobs_log_and_not_held_by_predict(project, cli):
    flood = "[print('x' * 99_999) for _ in range(int(os.getenv('LINES_TO_PRINT', 0)))]"
    project.write_script(
        f"""
        print("the start"); [print("x" * 99_999) for _ in range(600)]; print("the end")
        save(output, threshold)
        open(output + "/code/rule.py", "a").write("import os; {flood}")
        """
    )
    log = (project.home / "jobs" / project.run().source / "log.txt").read_text()
    assert len(log) < 25_000_000
    assert (log[:9], "Lines were cut here" in log, log[-8:]) == ("the start", True, "the end\n")

    words = ("predict", project.data_file, "--spec", project.spec_file)
    assert cli(*words)[0] == 0
    tracemalloc.start()
    code = cli(*words, "--set", "train.environment_variables.LINES_TO_PRINT=1000")[0]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (code, peak < 30_000_000) == (0, True)
