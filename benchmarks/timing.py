"""Warm, interleaved medians."""

import math
import time
from collections.abc import Callable, Mapping
from functools import partial
from statistics import median

_SHORTEST_SAMPLE = 0.01


def seconds(function: Callable[[], object], calls: int = 1) -> float:
    """The mean time of `calls` calls."""
    start = time.perf_counter()
    for _ in range(calls):
        function()
    return (time.perf_counter() - start) / calls


def sample(function: Callable[[], object]) -> float:
    """The time of one call. A short call is repeated, to rise above the clock's noise and a wake-up's."""
    once = seconds(function)
    return once if once >= _SHORTEST_SAMPLE else seconds(function, math.ceil(_SHORTEST_SAMPLE / once))


def interleaved(
    timers: Mapping[str, Callable[[], float]],
    budget: float = 2.0,
    most: int = 9,
    earlier: Mapping[str, float] | None = None,
) -> dict[str, float]:
    """The median of each timer's results, taken in turns so that a slow spell of the machine hits them all.

    Each is called until its results add up to `budget` seconds: at least once, counting an `earlier` result, and
    at most `most` times.
    """
    results = {name: [earlier[name]] if earlier and name in earlier else [] for name in timers}
    while due := [name for name, times in results.items() if len(times) < most and sum(times) < budget]:
        for name in due:
            results[name].append(timers[name]())
    return {name: median(times) for name, times in results.items()}


def medians(functions: Mapping[str, Callable[[], object]], budget: float = 2.0, most: int = 9) -> dict[str, float]:
    """Seconds for one call of each function, after one untimed call of each."""
    for function in functions.values():
        function()
    return interleaved({name: partial(sample, function) for name, function in functions.items()}, budget, most)
