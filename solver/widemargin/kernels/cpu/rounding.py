"""How much rounding error a kernel value can hold."""

import math

import numpy as np
from numpy.typing import DTypeLike

from widemargin.kernels.cpu.layout import Layout
from widemargin.kernels.matrix import Doubles

_LARGEST_SINGLE_ROUNDING = 1e-2  # Past this, a float32 solve is too far off to be a start for float64.
_SINGLE_RANGE = 1e12  # A product of three such numbers stays within float32's range.


def value_rounding(layout: Layout, dtype: DTypeLike) -> Doubles:
    """For each row, a bound on the error of its typical value. Stationary values are large only among like rows."""
    unit, size = (2.0**-24 if dtype == np.float32 else 2.0**-53) * (8 + math.sqrt(layout.terms)), layout.term_sizes
    return unit * size * (size if layout.kernel.is_stationary else math.sqrt(np.square(size).sum() / len(size)))


def single_suffices(layout: Layout) -> bool:
    extremes = (layout.norms.max(), abs(layout.form.scale), layout.term_sizes.max() ** 2)
    if layout.form.by_differences or not all(1 / _SINGLE_RANGE < extreme < _SINGLE_RANGE for extreme in extremes):
        return False
    # A bounded value is at most 1, however large the terms that cancel in it.
    is_bounded = layout.kernel.function.is_bounded
    return not is_bounded or bool(value_rounding(layout, np.float32).mean() <= _LARGEST_SINGLE_ROUNDING)
