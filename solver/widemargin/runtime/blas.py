"""Holding BLAS to one thread. Its own ignore `n_jobs` and CPU quotas, and round differently for each thread count."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import OpenBLASController, ThreadpoolController  # type: ignore[import-untyped, unused-ignore]

from widemargin.runtime.forks import hold_across_forks

_controller = cache(ThreadpoolController)
_lock, _limit = threading.Lock(), ExitStack()
_users = 0
hold_across_forks(_lock)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit belongs to the whole process, so the last of several concurrent fits lifts it."""
    global _users
    with _lock:
        if not _users:
            # threadpoolctl obeys only the thread that last set a limit, until that one lets go.
            _limit.callback(OpenBLASController.clear_controlling_thread)
            _limit.callback(_controller().limit(limits=1, user_api="blas").restore_original_limits)
            OpenBLASController.clear_controlling_thread()
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limit.close()
