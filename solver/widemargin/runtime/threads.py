"""One pool of threads for the whole process, which hands out only the cores that are idle.

Numba's `parallel=True` is not used: one of its threading layers aborts on concurrent calls, another dies after a fork.
"""

import os
import threading
from collections.abc import Callable, Sequence
from functools import cache
from operator import call
from queue import SimpleQueue
from typing import cast

from widemargin.runtime.forks import after_fork, hold_across_forks

_VALUES_PER_SLICE = 1 << 19  # A pass over fewer takes less time than waking a thread.

_starting = threading.RLock()
hold_across_forks(_starting)  # A child would wait for ever on a module that was half imported.


@cache
def permitted_cores() -> int:
    """NUMBA_NUM_THREADS if set (joblib sets it in its workers), else what the affinity and the CPU quota allow."""
    if requested := os.environ.get("NUMBA_NUM_THREADS"):
        return max(1, int(requested))
    with _starting:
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
    offers: tuple["_Offer", ...] = ()
    """Those that this thread is working within, outermost first."""
    cancellations: tuple[list[BaseException], ...] = ()
    """The errors so far of each `parallel_map` that this thread is working within."""


class _Offer:
    """Work that other threads may join, from when they are free until any run of it returns."""

    def __init__(self, work: Callable[[], object], threads: int, places: int) -> None:
        self.work, self.places, self.outer, self.cancellations = work, places, _state.offers, _state.cancellations
        self.team: set[int] = self.outer[-1].team if self.outer else set()
        """The threads within the outermost offer. They number at most `threads`, however the work is nested."""
        self.threads: int = max(threads, self.outer[-1].threads) if self.outer else threads
        self.is_open = True
        self.helpers: set[int] = set()
        self.errors: list[BaseException] = []
        self.news: SimpleQueue[None] = SimpleQueue()
        """Wakes the owner when a helper leaves, or makes an offer of its own."""


class _Pool:
    """It takes no lock: a Ctrl-C could leave one held and hang the next fit, as it can in ThreadPoolExecutor.

    Threads are kept in sets, which unlike counts recover from that too. Each side of a race writes before it reads.
    """

    def __init__(self) -> None:
        self.cores = permitted_cores()
        self.offers: dict[_Offer, None] = {}
        self.wake_ups: SimpleQueue[None] = SimpleQueue()
        self.working: set[int] = set()
        self._started = 0

    def start(self) -> None:
        """After a Ctrl-C, it carries on where it stopped."""
        while self._started < self.cores - 1:
            threading.Thread(target=self._serve, name="widemargin", daemon=True).start()
            self._started += 1

    def _serve(self) -> None:
        while True:
            self.wake_ups.get()
            while any(map(self._join_from_idle, list(self.offers))):
                pass

    def _join_from_idle(self, offer: _Offer) -> bool:
        if len(self.working) >= self.cores or len(offer.team) >= offer.threads:
            return False
        this_thread = threading.get_ident()
        self.working.add(this_thread)
        offer.team.add(this_thread)
        has_joined = len(offer.team) <= offer.threads and _join(offer)
        offer.team.discard(this_thread)
        self.working.discard(this_thread)
        return has_joined

    def post(self, offer: _Offer) -> None:
        self.offers[offer] = None
        for _ in range(min(offer.places, offer.threads - len(offer.team), self.cores - len(self.working))):
            self.wake_ups.put(None)
        for outer in offer.outer:
            if not outer.is_open and outer.news.empty():
                outer.news.put(None)

    def finish(self, offer: _Offer) -> None:
        """Wait for the helpers, and meanwhile help them."""
        while offer.helpers:
            if not any(_join(inner) for inner in list(self.offers) if offer in inner.outer):
                offer.news.get()


def _join(offer: _Offer) -> bool:
    """Whether this thread found a place in the work, and did its share."""
    this_thread, before = threading.get_ident(), (_state.offers, _state.cancellations)
    try:
        offer.helpers.add(this_thread)
        if not (offer.is_open and len(offer.helpers) <= offer.places):
            return False
        _state.offers, _state.cancellations = (*offer.outer, offer), offer.cancellations
        offer.work()
        offer.is_open = False
    except BaseException as error:
        offer.is_open = False
        offer.errors.append(error)
    finally:
        _state.offers, _state.cancellations = before
        try:
            offer.helpers.discard(this_thread)
        finally:
            offer.news.put(None)
    return True


_only_pool = cache(_Pool)
_state = _ThreadState()


@cache
def _pool() -> _Pool:
    with _starting:  # `cache` alone would let each of several first callers start a pool.
        _only_pool().start()
        return _only_pool()


def _forget_parent() -> None:
    permitted_cores.cache_clear()
    _only_pool.cache_clear()
    _pool.cache_clear()


after_fork(_forget_parent)


def run_together(work: Callable[[], object], threads: int, most: int) -> None:
    """Run `work` here and on cores that are or fall idle. Each run must take tasks until none is left.

    `threads` is the caller's limit, which nested work shares. `most` is how many threads this work can keep busy.
    """
    if min(threads, most) <= 1:
        work()
        return
    pool, this_thread, offer = _pool(), threading.get_ident(), _Offer(work, threads, min(threads, most) - 1)
    try:
        _state.offers = (*offer.outer, offer)
        pool.working.add(this_thread)
        offer.team.add(this_thread)
        pool.post(offer)
        work()
    finally:
        _state.offers, offer.is_open = offer.outer, False
        try:
            pool.offers.pop(offer, None)
            pool.finish(offer)
        finally:
            if not offer.outer:
                pool.working.discard(this_thread)
    if offer.errors:
        raise offer.errors[0]


def raise_if_cancelled() -> None:
    """Long jobs call this several times a second: only the main thread sees Ctrl-C itself."""
    if any(_state.cancellations):
        raise Cancelled


def _unless_cancelled[Item, Result](job: Callable[[Item], Result], item: Item) -> Result:
    raise_if_cancelled()
    return job(item)


def parallel_map[Item, Result](job: Callable[[Item], Result], items: Sequence[Item], threads: int) -> list[Result]:
    """`job` of each item, in order. Jobs may use the pool themselves. The first error cancels the other jobs."""
    if threads <= 1 or len(items) <= 1:
        return [_unless_cancelled(job, item) for item in items]
    pending = iter(range(len(items)))
    results: dict[int, Result] = {}
    errors: list[BaseException] = []

    def work() -> None:
        try:
            for position in pending:
                results[position] = _unless_cancelled(job, items[position])
        except BaseException as error:
            errors.append(error)

    outer = _state.cancellations
    _state.cancellations = (*outer, errors)
    try:
        run_together(work, threads, len(items))
    except BaseException as error:  # Ctrl-C, while this thread waited for the others.
        errors.append(error)
        raise
    finally:
        _state.cancellations = outer
    if errors:
        raise errors[0]
    return [results[position] for position in range(len(items))]


def overlap[Result](job: Callable[[], Result], background: Callable[[], object], threads: int) -> Result:
    """`job`, with `background` on another thread if one is free. The first to finish helps the other."""
    return cast(Result, parallel_map(call, [job, background], threads)[0])


def slices(count: int, step: int, start: int = 0) -> list[slice]:
    return [slice(first, min(first + step, count)) for first in range(start, count, step)]


def in_slices[Result](
    job: Callable[[slice], Result], count: int, width: int, threads: int, unit: int = 1
) -> list[Result]:
    """`job` of each slice of `count` rows of `width` values. Slices are whole `unit`s, and the same for any threads."""
    step = unit * max(1, _VALUES_PER_SLICE // (unit * max(1, width)))
    return [job(slice(0, count))] if count <= step else parallel_map(job, slices(count, step), threads)
