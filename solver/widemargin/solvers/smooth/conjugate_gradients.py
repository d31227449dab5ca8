"""Preconditioned conjugate gradients. SciPy's takes neither several right-hand sides nor another inner product."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from widemargin.kernels.matrix import Doubles
from widemargin.runtime.threads import raise_if_cancelled

type LinearMap = Callable[[Doubles], Doubles]


class Iterate(NamedTuple):
    steps: int
    solution: Doubles
    residual: Doubles
    reduction: float
    """The residual's size in the preconditioner's norm, as a share of its first size. It is 0 if no step is left."""


def conjugate_gradients(
    matvec: LinearMap, precondition: LinearMap, right: Doubles, dot: Callable[[Doubles, Doubles], Any] = np.vdot
) -> Iterator[Iterate]:
    """Ever better solutions of matvec(x) = right. If `dot` gives a number for each column, each is solved apart."""
    solution, residual, steps = np.zeros_like(right), right, 0
    direction = precondition(residual)
    first_size = size = dot(residual, direction)
    while True:
        raise_if_cancelled()
        image = matvec(direction)
        length = _ratio(size, dot(direction, image))
        solution, residual, steps = solution + length * direction, residual - length * image, steps + 1
        improved = precondition(residual)
        size, last_size = dot(residual, improved), size
        yield Iterate(steps, solution, residual, float(np.sqrt(_ratio(size, first_size).max())) * bool(length.any()))
        direction = improved + _ratio(size, last_size) * direction


def _ratio(above: Any, below: Any) -> Any:
    """Both are positive until the system is solved to rounding, and from then on nothing should move."""
    if isinstance(above, float):  # NumPy's own work on single numbers would outweigh a small system's.
        return np.float64(above / below if above > 0 and below > 0 else 0)
    valid = (above > 0) & (below > 0)
    return np.where(valid, above / np.where(valid, below, 1), 0)
