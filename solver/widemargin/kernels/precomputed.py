"""The kernel operator of a matrix that is held in memory."""

import warnings
from typing import Self

import numpy as np

from widemargin.kernels.linear import rmatvec
from widemargin.kernels.matrix import Doubles, Floats, Indexes
from widemargin.kernels.operator import Cost, Precision
from widemargin.runtime.threads import parallel_map, slices

SECONDS_PER_FLOP = 1 / 40e9
SECONDS_PER_READ = 0.6e-9
"""Rough costs on one core, for choosing between methods: BLAS's arithmetic, and one float64 from memory."""

_ROWS_CHECKED_FOR_SYMMETRY, _ASYMMETRY = 64, 1e-5  # The share lets a matrix that was computed in float32 pass.
_ROWS_PER_PRODUCT = 512


class PrecomputedOperator:
    """The rows and columns `index` of a symmetric matrix."""

    precision, cost, width = Precision.DOUBLE, Cost(1.0, 1.0, is_by_row=False), 1

    def __init__(self, matrix: Floats, index: Indexes, threads: int) -> None:
        self._matrix, self._index, self._threads, self.count = matrix, index, threads, len(index)
        self.term_sizes = np.sqrt(np.abs(self.diagonal()))
        self.rounding = np.finfo(np.float64).eps * np.square(self.term_sizes)

    def refined(self, precision: Precision) -> Self:
        return self

    def seconds(self, outputs: int) -> float:
        return len(self._matrix) ** 2 * (SECONDS_PER_READ + 2 * outputs * SECONDS_PER_FLOP)

    def diagonal(self) -> Doubles:
        return self._matrix.diagonal()[self._index].astype(np.float64)

    def block(self, rows: Indexes, by_symmetry: bool = False) -> Floats:
        return self._matrix[np.ix_(self._index[rows], self._index[rows])].astype(np.float64, copy=False)

    def store_rows(self, rows: Indexes, columns: Indexes, out: Floats, places: Indexes) -> None:
        out[places, : len(columns)] = self._matrix[np.ix_(self._index[rows], self._index[columns])]

    def matmat(self, rows: Indexes, vectors: Indexes, coefficients: Doubles) -> Doubles:
        """Whole rows of the matrix are the quickest to read."""
        matrix, index = self._matrix, self._index
        if coefficients.ndim == 1:
            return rmatvec(matrix, np.zeros(matrix.shape[1]), index[vectors], coefficients)[index[rows]]
        spread = np.zeros((matrix.shape[1], coefficients.shape[1]))
        spread[index[vectors]] = coefficients
        parts = parallel_map(lambda some: matrix[some] @ spread, slices(len(matrix), _ROWS_PER_PRODUCT), self._threads)
        return np.concatenate(parts)[index[rows]]

    exact_matvec = matmat


def symmetric_part(matrix: Floats) -> Floats:
    """The matrix itself, unless a sample of its rows shows that it is not symmetric."""
    some = slice(None, None, 1 + len(matrix) // _ROWS_CHECKED_FOR_SYMMETRY)
    if np.abs(matrix[some] - matrix[:, some].T).max() <= _ASYMMETRY * np.abs(matrix[some]).max():
        return matrix
    warnings.warn("The kernel matrix is not symmetric, so its symmetric part is used for training.", stacklevel=4)
    return matrix / 2 + matrix.T / 2
