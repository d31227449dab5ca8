import os
import subprocess
import sys

OVERLAPPING = """
import threading, numpy, threadpoolctl
from widemargin.runtime.blas import one_blas_thread
def threads():
    return threadpoolctl.threadpool_info()[0]["num_threads"]
before, has_entered, may_leave = threads(), threading.Event(), threading.Event()
def other():
    with one_blas_thread():
        has_entered.set(), may_leave.wait()
thread = threading.Thread(target=other, daemon=True)
with one_blas_thread():
    thread.start(), has_entered.wait()
assert threads() == 1
may_leave.set(), thread.join()
assert threads() == before
"""


def test_the_last_of_two_fits_lifts_the_limit_that_the_first_set():
    variables = os.environ | {"OPENBLAS_NUM_THREADS": "2"}
    subprocess.run([sys.executable, "-c", OVERLAPPING], env=variables, check=True, timeout=120)
