import random
from itertools import pairwise

import pytest

from retrainer.core.data.pinned_files import Debouncer
from retrainer.core.workspace.listing import Stamp

SETTLE, LONGEST = 10, 60


def watch(writes, until):
    """Looks every second. `writes` maps a second to the names written in it. Returns what was taken, when."""
    settling, files, taken = Debouncer(SETTLE, LONGEST), {}, {}
    for now in range(until):
        files = files | {name: Stamp(str(now), now) for name in writes.get(now, ())}
        if ready := settling.see(files, now):
            settling.take(ready, now)
            taken[now] = ready
    return taken, files


def test_an_empty_folder_starts_nothing():
    assert watch({}, 200)[0] == {}


def test_a_burst_is_one_run_after_its_last_write():
    taken, files = watch({5 + n: [f"{n}.csv"] for n in range(20)}, 200)
    assert taken == {24 + SETTLE: files}


def test_a_stream_of_files_fires_without_those_that_are_still_arriving():
    taken, _ = watch({now: [f"{now}.csv"] for now in range(0, 200, 3)}, 200)
    assert list(taken) == [60, 120, 180]
    assert [max(stamp.changed for stamp in files.values()) for files in taken.values()] == [48, 108, 168]


def test_one_file_that_never_stops_growing_fires_too():
    assert list(watch({now: ["log.csv"] for now in range(200)}, 200)[0]) == [60, 121, 182]


def test_a_wait_behind_a_run_does_not_use_up_the_patience_for_a_later_write():
    settling = Debouncer(SETTLE, LONGEST)
    assert settling.see({"a": Stamp("1")}, 0) is None
    assert settling.see({"a": Stamp("1")}, 20)
    assert settling.see({"a": Stamp("half")}, 1000) is None


@pytest.mark.parametrize("seed", range(40))
def test_every_write_is_trained_on_in_time_and_nothing_twice(seed):
    source = random.Random(seed)
    moments = source.sample(range(300), source.choice([1, 5, 30, 200]))
    writes = {now: [f"{source.randrange(source.choice([2, 500]))}.csv"] for now in moments}
    taken, files = watch(writes, 300 + SETTLE)
    runs = list(taken.values())
    assert runs[-1] == files
    assert all(before != after and before.keys() <= after.keys() for before, after in pairwise(runs))
    for now, (name,) in writes.items():
        first = min(at for at, ready in taken.items() if name in ready and ready[name].changed >= now)
        assert first - now <= 2 * LONGEST + SETTLE
    for at in taken:
        restless = all(any(t - SETTLE <= w <= t for w in writes) for t in range(at - LONGEST, at + 1))
        assert restless or not any(at - SETTLE < w <= at for w in writes)
