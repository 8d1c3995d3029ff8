import threading

import pytest

from app.errors import Cancelled
from app.index.pool import Pool
from app.index.watch import Watch, aside


@pytest.mark.parametrize(("count", "size"), [(0, 5), (5, 5), (6, 5), (1001, 7)])
def test_slices_cover_the_range_in_order(count, size):
    parts = Pool(3).spread(lambda span: list(range(count)[span]), count, size)
    assert [value for part in parts for value in part] == list(range(count))
    assert max(map(len, parts)) <= size


def test_slices_run_at_the_same_time():
    meeting = threading.Barrier(2, timeout=30)
    assert sorted(Pool(2).spread(lambda _: meeting.wait(), 2, 1)) == [0, 1]


def test_a_short_job_need_not_wait_for_the_end_of_a_long_one():
    pool, started, short_done = Pool(1), threading.Event(), threading.Event()

    def long_part(_):
        started.set()
        return short_done.wait(0.005)

    seen = []
    long_job = threading.Thread(target=lambda: seen.extend(pool.spread(long_part, 2000, 1)))
    long_job.start()
    started.wait()
    pool.spread(lambda _: None, 2, 1)
    short_done.set()
    long_job.join()
    assert seen[-1]


def test_work_that_stands_aside_keeps_to_its_thread_and_can_be_cancelled():
    watch, threads = Watch(), []

    def part(span):
        threads.append(threading.current_thread())
        watch.cancelled = span.start == 2

    with pytest.raises(Cancelled):
        watch.run(aside()(lambda: Pool(2).spread(part, 10, 1)))
    assert threads == [threading.current_thread()] * 3
