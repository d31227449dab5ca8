"""One pool of threads for the whole process, which hands out only the cores that are idle.

Numba's `parallel=True` is not used: one of its threading layers aborts on concurrent calls, another dies after a fork.
"""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


@cache
def permitted_cores() -> int:
    """NUMBA_NUM_THREADS if set (joblib sets it in its workers), else what the affinity and the CPU quota allow."""
    if requested := os.environ.get("NUMBA_NUM_THREADS"):
        return max(1, int(requested))
    from joblib import cpu_count

    return int(cpu_count())


def thread_count(n_jobs: int | None) -> int:
    """None and -1 mean every permitted core, -2 all but one, and so on."""
    cores = permitted_cores()
    if n_jobs is None:
        return cores
    return min(n_jobs, cores) if n_jobs > 0 else max(1, cores + 1 + n_jobs)


class Cancelled(BaseException):
    """Unwinds a job after Ctrl-C, or an error in a job beside it, has made its result useless."""


class _ThreadState(threading.local):
    is_working = False
    cancellations: tuple[threading.Event, ...] = ()


class _Pool:
    def __init__(self) -> None:
        self.cores = permitted_cores()
        self.executor = ThreadPoolExecutor(max(1, self.cores - 1), "widemargin")
        self.working: set[int] = set()
        """The threads that are using a core. A set, unlike a count, recovers from an ill-timed Ctrl-C."""


_pool = cache(_Pool)
_state = _ThreadState()


def _forget_parent() -> None:
    permitted_cores.cache_clear()
    _pool.cache_clear()


os.register_at_fork(after_in_child=_forget_parent)


def _assist(pool: _Pool, work: Callable[[], object], cancellations: tuple[threading.Event, ...]) -> None:
    _state.is_working, _state.cancellations = True, cancellations
    pool.working.add(threading.get_ident())
    try:
        work()
    finally:
        pool.working.discard(threading.get_ident())


def run_together(work: Callable[[], object], threads: int) -> None:
    """Run `work` here and on up to `threads` − 1 idle cores. Each run must take tasks until none is left."""
    if threads <= 1:
        work()
        return
    pool, this_thread, assistants, is_nested = _pool(), threading.get_ident(), [], _state.is_working
    try:
        _state.is_working = True
        pool.working.add(this_thread)
        for _ in range(min(threads - 1, pool.cores - len(pool.working))):
            assistants.append(pool.executor.submit(_assist, pool, work, _state.cancellations))
        work()
    finally:
        _state.is_working = is_nested
        if not is_nested:
            pool.working.discard(this_thread)
        started = [assistant for assistant in assistants if not assistant.cancel()]
    for assistant in started:
        assistant.result()


def raise_if_cancelled() -> None:
    """Long jobs call this several times a second: only the main thread sees Ctrl-C itself."""
    for cancellation in _state.cancellations:
        if cancellation.is_set():
            raise Cancelled


def _unless_cancelled(job: Callable[[Item], Result], item: Item) -> Result:
    raise_if_cancelled()
    return job(item)


def parallel_map(job: Callable[[Item], Result], items: Sequence[Item], threads: int) -> list[Result]:
    """`job` of each item, in order. Jobs may use the pool themselves. The first error cancels the other jobs."""
    if threads <= 1 or len(items) <= 1:
        return [_unless_cancelled(job, item) for item in items]
    pending = iter(range(len(items)))
    results: dict[int, Result] = {}
    errors: list[BaseException] = []
    cancellation = threading.Event()

    def work() -> None:
        try:
            for position in pending:
                results[position] = _unless_cancelled(job, items[position])
        except BaseException as error:
            errors.append(error)
            cancellation.set()

    outer = _state.cancellations
    _state.cancellations = (*outer, cancellation)
    try:
        run_together(work, min(threads, len(items)))
    finally:
        cancellation.set()
        _state.cancellations = outer
    if errors:
        raise errors[0]
    return [results[position] for position in range(len(items))]
