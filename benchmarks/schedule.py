"""What a fit would take on more cores, from one run on one thread.

The run is recorded as stages, each with the number of threads that the solver offered it to. Those are taken to share
it perfectly, with no cost of waking them and no contest for memory or the GIL. So the result is a ceiling.
"""

import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, NamedTuple
from unittest.mock import patch


class Stage(NamedTuple):
    seconds: float
    threads: int


def duration(stages: list[Stage], cores: int) -> float:
    return sum(seconds / min(threads, cores) for seconds, threads in stages)


def _left_after(stages: list[Stage], seconds: float, cores: int) -> list[Stage]:
    left = []
    for stage in stages:
        done = min(stage.seconds, seconds * min(stage.threads, cores))
        seconds -= done / min(stage.threads, cores)
        left.append(Stage(stage.seconds - done, stage.threads))
    return left


def overlapped(job: list[Stage], background: list[Stage], cores: int) -> float:
    """While both last, the job has one core and the background has the others. What is left of either has them all."""
    together = min(duration(job, 1), duration(background, cores - 1))
    return together + duration(_left_after(job, together, 1) + _left_after(background, together, cores - 1), cores)


class _Recorder:
    def __init__(self, cores: int) -> None:
        self._cores, self._stages, self._since = cores, list[Stage](), time.thread_time()
        self._widest = 0
        """Within parallel work, the most threads that it or work nested in it could use."""

    def _end_stage(self, threads: int) -> None:
        now = time.thread_time()
        self._stages.append(Stage(now - self._since, threads))
        self._since = now

    def record(self, job: Callable[[], Any]) -> tuple[Any, list[Stage]]:
        self._end_stage(1)
        outer, self._stages = self._stages, []
        result = job()
        self._end_stage(1)
        stages, self._stages = self._stages, outer
        return result, stages

    def run_together(self, work: Callable[[], object], threads: int, most: int) -> None:
        if self._widest or min(threads, most) <= 1:
            self._widest = self._widest and max(self._widest, min(threads, most))
            work()
            return
        self._end_stage(1)
        self._widest = min(threads, most)
        work()
        self._end_stage(self._widest)
        self._widest = 0

    def overlap(self, job: Callable[[], Any], background: Callable[[], object], threads: int) -> Any:
        if self._widest:
            return (job(), background())[0]
        (result, first), (_, second) = self.record(job), self.record(background)
        self._stages.append(Stage(overlapped(first, second, self._cores), 1))
        return result


def projected(fit: Callable[[], object], cores: int) -> tuple[float, float]:
    """The fit's seconds on one thread, and on this many cores."""
    recorder = _Recorder(cores)
    with ExitStack() as patches:
        patches.enter_context(patch("widemargin.runtime.threads.permitted_cores", return_value=cores))
        patches.enter_context(patch("widemargin.solvers.smo.lookahead.overlap", recorder.overlap))
        for module in ("runtime.threads", "kernels.cpu.sweep", "kernels.cpu.blocks"):
            patches.enter_context(patch(f"widemargin.{module}.run_together", recorder.run_together))
        start = time.thread_time()
        _, stages = recorder.record(fit)
        return time.thread_time() - start, duration(stages, cores)
