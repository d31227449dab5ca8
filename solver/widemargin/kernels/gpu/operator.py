"""The kernel operator of rows on a GPU. Positions and coefficients go up to it, and only results come down."""

from typing import Self

import numpy as np

from widemargin.kernels.cpu.layout import Layout
from widemargin.kernels.cpu.rounding import value_rounding
from widemargin.kernels.gpu.rows import DeviceRows
from widemargin.kernels.matrix import Doubles, Floats, Indexes
from widemargin.kernels.operator import Cost, Precision
from widemargin.kernels.precomputed import SECONDS_PER_FLOP
from widemargin.runtime.aligned import lanes_for
from widemargin.runtime.forks import cached_property

# In one core's multiply-adds, which is what the policy weighs. These are estimates for a data-centre card.
_PRODUCT_TERM_COST = 1 / 400
_DIFFERENCE_TERM_COST = 1 / 4  # Each difference is written to memory, and read back twice.
_VALUE_COST = 0.5
_DOWNLOAD_COST = 16.0


class GpuOperator:
    """Its values are float32 or float64. The centre and the bounds on rounding are those of the CPU's layout."""

    def __init__(self, layout: Layout, rows: DeviceRows, precision: Precision) -> None:
        self._layout, self._rows, self.precision = layout, rows, precision
        self.centre, self.width, self.term_sizes = layout.centre, layout.width, layout.term_sizes
        self.count, self.rounding = len(self.term_sizes), value_rounding(layout, precision.dtype)
        value = _VALUE_COST + self.width * (_DIFFERENCE_TERM_COST if rows.by_differences else _PRODUCT_TERM_COST)
        self.cost = Cost(value + _DOWNLOAD_COST, 0.0 if rows.has_weights else value)

    def refined(self, precision: Precision) -> Self:
        return self if precision <= self.precision else self._in_double

    @cached_property
    def _in_double(self) -> Self:
        return type(self)(self._layout, self._rows, Precision.DOUBLE)

    def seconds(self, outputs: int) -> float:
        return 2 * SECONDS_PER_FLOP * (self.cost.in_product + outputs * _PRODUCT_TERM_COST) * self.count**2

    def diagonal(self) -> Doubles:
        return self._rows.diagonal(np.arange(self.count))

    def block(self, rows: Indexes, by_symmetry: bool = False) -> Floats:
        """With the spare columns that SMO needs, so that it can work on the block where it arrives."""
        columns = np.resize(rows, len(rows) + -len(rows) % lanes_for(self.precision.dtype))
        if len(self._rows.tiles(len(rows), len(columns))) == 1:
            return self._rows.values(rows, columns, self.precision)
        out = np.empty((len(rows), len(rows)), self.precision.dtype)
        for down, across in self._rows.tiles(*out.shape):
            out[down, across] = self._rows.values(rows[down], rows[across], self.precision)
        return out

    def store_rows(self, rows: Indexes, columns: Indexes, out: Floats, places: Indexes) -> None:
        for down, across in self._rows.tiles(len(rows), len(columns)):
            out[places[down], across] = self._rows.values(rows[down], columns[across], self.precision)

    def matmat(self, rows: Indexes, vectors: Indexes, coefficients: Doubles) -> Doubles:
        out = np.zeros((len(rows), *coefficients.shape[1:]))
        outputs = coefficients.shape[1] if coefficients.ndim == 2 else 1
        for down, across in self._rows.tiles(len(rows), len(vectors), outputs):
            out[down] += self._rows.sums(rows[down], vectors[across], coefficients[across], self.precision)
        return out

    def exact_matvec(self, rows: Indexes, vectors: Indexes, coefficients: Doubles) -> Doubles:
        return self.refined(Precision.DOUBLE).matmat(rows, vectors, coefficients)
