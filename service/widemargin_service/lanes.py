"""Threads for work that is too long for the event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from widemargin_service.errors import BusyError

Result = TypeVar("Result")

LOOP_SECONDS = 1.5e-3
"""Work up to this long stays on the event loop, since a hop to a thread and back costs about 0.1 ms."""
_SHORT_SECONDS = 0.05


class Lanes:
    """Short jobs have a thread of their own, so that they never wait behind long ones."""

    def __init__(self, max_backlog_seconds: float) -> None:
        self._short = ThreadPoolExecutor(1, "short-jobs")
        self._long = ThreadPoolExecutor(2, "long-jobs")
        self._backlog = {self._short: 0.0, self._long: 0.0}
        self._max_backlog_seconds = max_backlog_seconds

    async def run(self, seconds: float, job: Callable[..., Result], *arguments: object) -> Result:
        """`seconds` is the job's estimated time. An idle lane takes any job."""
        lane = self._short if seconds <= _SHORT_SECONDS else self._long
        if round(self._backlog[lane], 6) > self._max_backlog_seconds:
            raise BusyError(f"about {self._backlog[lane]:.1f} s of work is already waiting; try again shortly")
        self._backlog[lane] += seconds
        try:
            return await asyncio.get_running_loop().run_in_executor(lane, job, *arguments)
        finally:
            self._backlog[lane] -= seconds
