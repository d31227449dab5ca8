"""What compiled code does with one row of a linear model. Dense or sparse is decided here.

Each row ends in a constant feature, so a vector has one more element than the matrix has columns.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from widemargin.kernels.matrix import Doubles, Floats
from widemargin.runtime.compiler import by_first_argument, helper
from widemargin.runtime.prefetch import prefetch

_PER_LINE = 8  # Float64 values in a cache line.
_PREFETCHED = 128  # The processor sees a longer row coming by itself.


class DenseDesign(NamedTuple):
    values: Floats
    constant: float


class SparseDesign(NamedTuple):
    starts: NDArray[np.uint64]
    columns: NDArray[np.uint32]
    values: Floats
    constant: float


type DesignRows = DenseDesign | SparseDesign


def _dense_dot(rows: DenseDesign, row: int, vector: Doubles) -> float:
    total = 0.0
    for column in range(rows.values.shape[1]):
        total += rows.values[row, column] * vector[column]
    return total + rows.constant * vector[-1]  # type: ignore[no-any-return]


def _sparse_dot(rows: SparseDesign, row: int, vector: Doubles) -> float:
    total = 0.0
    for entry in range(rows.starts[row], rows.starts[row + 1]):
        total += rows.values[entry] * vector[rows.columns[entry]]
    return total + rows.constant * vector[-1]  # type: ignore[no-any-return]


def _dense_add(rows: DenseDesign, row: int, factor: float, vector: Doubles) -> None:
    for column in range(rows.values.shape[1]):
        vector[column] += factor * rows.values[row, column]
    vector[-1] += factor * rows.constant


def _sparse_add(rows: SparseDesign, row: int, factor: float, vector: Doubles) -> None:
    for entry in range(rows.starts[row], rows.starts[row + 1]):
        vector[rows.columns[entry]] += factor * rows.values[entry]
    vector[-1] += factor * rows.constant


def _dense_squares(rows: DenseDesign, row: int, factor: float, vector: Doubles) -> float:
    total = 0.0
    for column in range(rows.values.shape[1]):
        vector[column] += factor * np.float64(rows.values[row, column]) ** 2
    for column in range(rows.values.shape[1]):  # Apart from the writes: see `compiled_sums`.
        total += np.float64(rows.values[row, column]) ** 2
    return total


def _sparse_squares(rows: SparseDesign, row: int, factor: float, vector: Doubles) -> float:
    total = 0.0
    for entry in range(rows.starts[row], rows.starts[row + 1]):
        square = np.float64(rows.values[entry]) * rows.values[entry]
        vector[rows.columns[entry]] += factor * square
        total += square
    return total


@helper
def add_outer(rows: SparseDesign, row: int, factor: float, matrix: Doubles) -> None:
    """Add factor · row rowᵀ to the lower triangle."""
    for entry in range(rows.starts[row], rows.starts[row + 1]):
        column, value = rows.columns[entry], factor * rows.values[entry]
        for other in range(rows.starts[row], entry + np.uint64(1)):
            matrix[column, rows.columns[other]] += value * rows.values[other]
    add_row(rows, row, factor * rows.constant, matrix[-1])


def _dense_prefetch(rows: DenseDesign, row: int, later_row: int) -> None:
    width = rows.values.shape[1]
    for column in range(0, min(width, _PREFETCHED), _PER_LINE):
        prefetch(rows.values, row * width + column)


def _sparse_prefetch(rows: SparseDesign, row: int, later_row: int) -> None:
    prefetch(rows.starts, later_row)
    start = np.int64(rows.starts[row])
    for entry in range(start, min(np.int64(rows.starts[row + 1]), start + _PREFETCHED) + _PER_LINE - 1, _PER_LINE):
        prefetch(rows.values, entry)
        prefetch(rows.columns, entry)


row_dot = by_first_argument({DenseDesign: _dense_dot, SparseDesign: _sparse_dot})
add_row = by_first_argument({DenseDesign: _dense_add, SparseDesign: _sparse_add})
add_squares = by_first_argument({DenseDesign: _dense_squares, SparseDesign: _sparse_squares})
prefetch_row = by_first_argument({DenseDesign: _dense_prefetch, SparseDesign: _sparse_prefetch})
"""Fetch the start of a row, and what it takes to find a later one."""
