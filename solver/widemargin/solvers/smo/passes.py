"""Passes over many variables, on many cores. Slices have a fixed length, so the thread count changes nothing."""

from collections.abc import Callable

import numpy as np

from widemargin.kernels.matrix import Indexes
from widemargin.runtime.threads import parallel_map, slices
from widemargin.solvers.policy import PASS_SLICE


def select_by_slice(select: Callable[[Indexes], Indexes], variables: Indexes, threads: int) -> Indexes:
    """The variables that `select` keeps from each slice, joined."""
    return np.concatenate(
        parallel_map(lambda some: select(variables[some]), slices(len(variables), PASS_SLICE), threads)
    )
