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
    holds_core = False
    cancellations: tuple[threading.Event, ...] = ()


class _Pool:
    def __init__(self) -> None:
        self.executor = ThreadPoolExecutor(max(1, permitted_cores() - 1), "widemargin")
        self._lock = threading.Lock()
        self._idle = permitted_cores()

    def take(self, own: int, spare: int) -> int:
        """Take `own` cores whether idle or not, and up to `spare` idle ones. Return how many spare ones."""
        with self._lock:
            granted = max(0, min(spare, self._idle - own))
            self._idle -= own + granted
        return granted

    def give_back(self, cores: int) -> None:
        with self._lock:
            self._idle += cores


_pool = cache(_Pool)
_state = _ThreadState()


def _forget_parent() -> None:
    permitted_cores.cache_clear()
    _pool.cache_clear()


os.register_at_fork(after_in_child=_forget_parent)


def _assist(pool: _Pool, work: Callable[[], object], cancellations: tuple[threading.Event, ...]) -> None:
    _state.holds_core, _state.cancellations = True, cancellations
    try:
        work()
    finally:
        pool.give_back(1)


def run_together(work: Callable[[], object], threads: int) -> None:
    """Run `work` here and on up to `threads` − 1 idle cores. Each run must take tasks until none is left."""
    if threads <= 1:
        work()
        return
    pool, own = _pool(), int(not _state.holds_core)
    spare = pool.take(own, threads - 1)
    assistants = [pool.executor.submit(_assist, pool, work, _state.cancellations) for _ in range(spare)]
    _state.holds_core = True
    try:
        work()
    finally:
        _state.holds_core = not own
        started = [assistant for assistant in assistants if not assistant.cancel()]
        pool.give_back(own + spare - len(started))
    for assistant in started:
        assistant.result()


def raise_if_cancelled() -> None:
    """Long jobs call this several times a second: only the main thread sees Ctrl-C itself."""
    for cancellation in _state.cancellations:
        if cancellation.is_set():
            raise Cancelled


def parallel_map(job: Callable[[Item], Result], items: Sequence[Item], threads: int) -> list[Result]:
    """`job` of each item, in order. Jobs may use the pool themselves. The first error cancels the other jobs."""
    if threads <= 1 or len(items) <= 1:
        return [job(item) for item in items]
    pending = iter(range(len(items)))
    results: dict[int, Result] = {}
    errors: list[BaseException] = []
    cancellation = threading.Event()

    def work() -> None:
        try:
            for position in pending:
                raise_if_cancelled()
                results[position] = job(items[position])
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
