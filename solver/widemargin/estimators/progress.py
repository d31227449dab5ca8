"""Watching a fit that is under way."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from widemargin.optimize.problem import Progress

_SECONDS_BETWEEN_REPORTS = 0.5


class FitProgress(NamedTuple):
    seconds: float
    part: int
    """The pair of classes being solved, counted from 1."""
    parts: int
    steps: int
    gap: float
    tolerance: float
    active_rows: int

    def __str__(self) -> str:
        pair = f"pair {self.part} of {self.parts}, " if self.parts > 1 else ""
        work = f"{self.steps:,} steps, {self.active_rows:,} active rows"
        return f"{self.seconds:.1f} s: {pair}gap {self.gap:.3g} (goal {self.tolerance:.3g}), {work}"


_watcher: ContextVar[Callable[[FitProgress], None] | None] = ContextVar("watcher", default=None)


@contextmanager
def watching(watcher: Callable[[FitProgress], None]) -> Iterator[None]:
    """Call `watcher` about twice a second, from any thread, during fits that this thread starts in the block."""
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


def reporter(verbose: bool) -> Callable[[int, int, Progress], None] | None:
    """The solver's callback for a fit that starts now, if anyone is watching."""
    watcher = print if verbose else _watcher.get()
    if watcher is None:
        return None
    started = reported = time.monotonic()
    lock = threading.Lock()

    def report(part: int, parts: int, progress: Progress) -> None:
        nonlocal reported
        with lock:
            if (now := time.monotonic()) - reported >= _SECONDS_BETWEEN_REPORTS:
                reported = now
                watcher(FitProgress(now - started, part + 1, parts, *progress))

    return report
