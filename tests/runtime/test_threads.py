import os
import subprocess
import sys
import threading
import time

import pytest

from widemargin.runtime.threads import parallel_map, permitted_cores, raise_if_cancelled, thread_count


def test_results_keep_their_order_when_nested():
    assert parallel_map(lambda a: parallel_map(lambda b: a * b, range(4), 4), range(9), 4) == [
        [a * b for b in range(4)] for a in range(9)
    ]


def test_nested_jobs_never_use_more_than_the_permitted_cores():
    seen = set()

    def leaf(_):
        seen.add(threading.get_ident())
        time.sleep(0.001)

    parallel_map(lambda _: parallel_map(leaf, range(8), 64), range(8), 64)
    assert len(seen) <= permitted_cores()


def test_an_error_cancels_the_jobs_beside_it():
    def job(number):
        if number == 0:
            time.sleep(0.05)
            raise KeyError("the cause")
        while True:
            raise_if_cancelled()
            time.sleep(0.001)

    with pytest.raises(KeyError, match="the cause"):
        parallel_map(job, range(5), 4)
    assert parallel_map(abs, [-1, -2], 2) == [1, 2]


def test_thread_counts():
    cores = permitted_cores()
    assert [thread_count(n) for n in (None, -1, 1, 10_000, -10_000)] == [cores, cores, 1, cores, 1]


def run(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=True).stdout


def test_numba_num_threads_is_honoured():
    code = "from widemargin.runtime.threads import permitted_cores; print(permitted_cores())"
    assert run(code, NUMBA_NUM_THREADS="7") == "7\n"


AT_ONCE = """
import threading
from widemargin.runtime.threads import parallel_map
meeting = threading.Barrier(6)
callers = [threading.Thread(target=lambda: (meeting.wait(), parallel_map(abs, range(9), 8))) for _ in range(6)]
[caller.start() for caller in callers], [caller.join() for caller in callers]
print(threading.active_count())
"""


def test_first_calls_at_once_start_one_pool():
    assert run(AT_ONCE, NUMBA_NUM_THREADS="8") == "8\n"


NESTED = """
import threading, time
from widemargin.runtime.threads import overlap, parallel_map
running, most = set(), [0]
def leaf(_):
    running.add(threading.get_ident())
    most[0] = max(most[0], len(running))
    time.sleep(0.002)
    running.discard(threading.get_ident())
parallel_map(lambda _: overlap(*[lambda: parallel_map(leaf, range(20), 3)] * 2, 3), range(5), 3)
print(most[0])
"""


def test_nested_jobs_share_the_callers_threads():
    assert run(NESTED, NUMBA_NUM_THREADS="12") == "3\n"


LATE = """
import threading
from widemargin.runtime.threads import overlap, parallel_map
has_begun, meeting = threading.Event(), threading.Barrier(2, timeout=60)
def long():
    parallel_map(lambda _: (has_begun.set(), meeting.wait()), range(2), 2)
jobs = long, has_begun.wait
overlap(*jobs[::{order}], 2)
print("met")
"""


@pytest.mark.parametrize("order", [1, -1], ids=["the helper", "the caller"])
def test_a_thread_that_finishes_first_joins_work_that_has_begun(order):
    assert run(LATE.format(order=order), NUMBA_NUM_THREADS="2") == "met\n"


INTERRUPTED = """
import signal, sys, threading
from widemargin.runtime.threads import overlap, parallel_map
def inner():
    assert parallel_map(lambda n: sum(range(n)), range(0, 3000, 500), 3)[1] == 124750

inner()  # The pool starts first: Python's own `Thread.start` can turn an interrupt into a RuntimeError.
sys.setswitchinterval(1e-5)
signal.signal(signal.SIGALRM, signal.default_int_handler)
for moment in range(1, 1500):
    try:
        signal.setitimer(signal.ITIMER_REAL, 1e-5 + moment % 300 * 3e-6)
        for _ in range(200):  # Python drops an interrupt that lands in a finaliser.
            overlap(inner, inner, 3)
    except KeyboardInterrupt:
        pass
meeting = threading.Barrier(3, timeout=60)
print(sorted(parallel_map(lambda _: meeting.wait(), range(3), 3)))
"""


def test_no_thread_is_lost_to_an_interrupt():
    assert run(INTERRUPTED, NUMBA_NUM_THREADS="3") == "[0, 1, 2]\n"
