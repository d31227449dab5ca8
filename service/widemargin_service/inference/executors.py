"""Threads for work that is too long for the event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from widemargin_service.errors import BusyError

LOOP_SECONDS = 1.5e-3
"""Work up to this long stays on the event loop, since a hop to a thread and back costs about 0.1 ms."""
_SHORT_SECONDS = 0.05


class Executors:
    """Short tasks have a thread of their own, so that they never wait behind long ones."""

    def __init__(self, max_backlog_seconds: float) -> None:
        self._short = ThreadPoolExecutor(1, "short-tasks")
        self._long = ThreadPoolExecutor(2, "long-tasks")
        self._backlog = {self._short: 0.0, self._long: 0.0}
        self._max_backlog_seconds = max_backlog_seconds

    async def run[T](self, seconds: float, task: Callable[..., T], *arguments: object) -> T:
        """`seconds` is the task's estimated time. An idle executor takes any task."""
        executor = self._short if seconds <= _SHORT_SECONDS else self._long
        if round(self._backlog[executor], 6) > self._max_backlog_seconds:
            raise BusyError(f"about {self._backlog[executor]:.1f} s of work is already waiting; try again shortly")
        self._backlog[executor] += seconds
        try:
            return await asyncio.get_running_loop().run_in_executor(executor, task, *arguments)
        finally:
            self._backlog[executor] -= seconds

    def shut_down(self) -> None:
        for executor in self._backlog:
            executor.shutdown(wait=False, cancel_futures=True)
