import sys
import tracemalloc

import pytest

from retrainer.core.base.events import Note, Output, listening
from retrainer.core.jobs.attempts import submit_or_attach
from retrainer.core.jobs.polling import LOG_PAGE_BYTES, MOST_RELAYED_BYTES, pages_of, wait_for_job
from retrainer.core.records import Run
from tests.project import grid, is_gone
from tests.records import request

pytestmark = pytest.mark.usefixtures("warm_jobs")

DAEMON = """
def daemon(file, seconds):
    if os.fork() == 0:
        os.setsid()
        if os.fork() == 0:
            os.closerange(0, 1000)
            os.fork()
            with open(file, "a") as pids:
                print(os.getpid(), file=pids)
            os.execve("/bin/sleep", ["sleep", str(seconds)], {})
        os._exit(0)
    os.wait()
    while not os.path.exists(file) or len(open(file).readlines()) < 2:
        time.sleep(0.02)
    return [int(pid) for pid in open(file)]
"""


def finish(project):
    jobs = project.workspace.jobs
    return wait_for_job(jobs, submit_or_attach(jobs, request(project), Run("test"))).job


@pytest.mark.parametrize("end", ["\\n", ""])
def test_a_long_log_is_relayed_in_part_and_read_whole_in_flat_memory(project, end):
    project.write_script(f'for _ in range(220): sys.stdout.write(("x" * 99 + "{end}") * 1000)')
    asked, seen, jobs = request(project), [], project.workspace.jobs
    work = submit_or_attach(jobs, asked, Run("test"))
    tracemalloc.start()
    try:
        with listening(lambda event: seen.append(len(event.text) if isinstance(event, Output) else event)):
            wait_for_job(jobs, work)
        length = sum(len(text) for text, _ in pages_of(jobs, work.job.name, 0))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (length, peak < 10 * LOG_PAGE_BYTES) == (220_000 * (99 + bool(end)), True)
    assert 0 < sum(each for each in seen if isinstance(each, int)) - MOST_RELAYED_BYTES <= LOG_PAGE_BYTES
    assert ["job logs" in each.text for each in seen if isinstance(each, Note)] == [True]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lets a process adopt its descendants")
def test_a_daemon_ends_with_its_trial_and_not_with_another(project):
    folder = str(project.folder)
    project.write_script(
        f"""{DAEMON}
def alive(pids): return any(os.path.exists(f"/proc/{{pid}}") for pid in pids)
own = daemon({folder!r} + f"/pids{{threshold:g}}", 600)
if threshold == 1:
    wait_for({folder!r} + "/pids2")
if threshold == 2:
    # The third starts once the first has ended.
    wait_for({folder!r} + "/pids3")
    assert alive(own)
    # One that ends by itself must not linger as a zombie.
    brief = daemon({folder!r} + "/brief", 0)
    while alive(brief):
        time.sleep(0.02)
log("fit", 1)
save(output, threshold)
""",
        sweep=grid(1, 2, 3, max_concurrent_trials=2, trial_timeout=60),
    )
    assert [trial.status for trial in finish(project).trials] == ["completed"] * 3
    pids = [int(pid) for file in project.folder.glob("pids*") for pid in file.read_text().split()]
    assert list(map(is_gone, pids)) == [True] * 6
