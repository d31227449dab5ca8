"""The kernel matrix of the training rows, as the few operations that solvers need. It is never held whole."""

import warnings
from functools import cached_property
from typing import Protocol

import numpy as np
from numpy.typing import DTypeLike

from widemargin.errors import InputError
from widemargin.kernels.functions import Kernel
from widemargin.kernels.linear import combine, project
from widemargin.kernels.matrix import Doubles, Floats, Indexes, Matrix, distinct
from widemargin.kernels.panels import aligned_empty, lanes_for, pack, single_output_weights
from widemargin.kernels.rounding import single_suffices, sizes, value_rounding
from widemargin.kernels.rows import Rows
from widemargin.kernels.space import Space
from widemargin.kernels.sweep import Block, Lines, Sums, sweep

SMALL_ROWS = 384
"""Up to here a problem is solved in float64: checking a float32 result would cost more than it saves."""
_LARGEST_SIZE = 1e75
_ROWS_CHECKED_FOR_SYMMETRY, _ASYMMETRY = 64, 1e-5
_COSTLY = 128
_PACKED_ELEMENTS = 1 << 21


class Gram(Protocol):
    @property
    def single_precision(self) -> bool: ...

    @property
    def sizes(self) -> Doubles:
        """For each row, about the square root of the largest term in its kernel values."""

    @property
    def rounding(self) -> Doubles:
        """For each row, a bound on the rounding error of its kernel values."""

    @property
    def cost(self) -> float:
        """Roughly the multiply-adds in one kernel value."""

    @property
    def width(self) -> int:
        """The number of features."""

    @property
    def is_costly(self) -> bool:
        """Whether a product is much slower than reading stored values."""

    @property
    def in_double(self) -> "Gram": ...

    def block(self, rows: Indexes) -> Floats:
        """K[rows, rows], padded on the right to whole SIMD values."""

    def product(self, rows: Indexes, vectors: Indexes, coefficients: Doubles) -> Doubles:
        """K[rows, vectors] · coefficients."""

    def exact_product(self, rows: Indexes, vectors: Indexes, coefficients: Doubles) -> Doubles:
        """The same, with float64 kernel values."""

    def store_lines(self, rows: Indexes, vectors: Indexes, out: Floats, lines: Indexes) -> None:
        """out[lines] = K[vectors, rows]."""


def empty_block(size: int, dtype: DTypeLike) -> Floats:
    lanes = lanes_for(dtype)
    padded = -(-size // lanes) * lanes
    return aligned_empty(size * padded, np.empty(0, dtype)).reshape(size, padded)


class TileGram:
    """The kernel matrix of matrix[index], computed by the tile on demand."""

    def __init__(self, space: Space, matrix: Matrix, index: Indexes, dtype: DTypeLike, threads: int) -> None:
        self.space, self.matrix, self.index, self.threads = space, matrix, index, threads
        self.single_precision = dtype == np.float32
        self.sizes = sizes(space)
        self.rounding = value_rounding(space, self.sizes, dtype)
        self.width = space.width
        self.cost = space.terms * (1.0 if space.dense else 3.0)
        self._rows = space.rows(matrix, index, dtype)

    @property
    def is_costly(self) -> bool:
        return self.cost >= _COSTLY

    @cached_property
    def in_double(self) -> Gram:
        if not self.single_precision:
            return self
        return type(self)(self.space, self.matrix, self.index, np.float64, self.threads)

    def block(self, rows: Indexes) -> Floats:
        out, form = empty_block(len(rows), self._rows.offsets.dtype), self.space.form
        sweep(form, self._rows, rows, pack(form, self._rows, rows), Block(out), self.threads)
        return out

    def product(self, rows: Indexes, vectors: Indexes, coefficients: Doubles) -> Doubles:
        return self._product(self._rows, rows, vectors, coefficients)

    def exact_product(self, rows: Indexes, vectors: Indexes, coefficients: Doubles) -> Doubles:
        if not self.single_precision:
            return self.product(rows, vectors, coefficients)
        needed = distinct(np.sort(np.concatenate([rows, vectors])))
        exact = self.space.rows(self.matrix, self.index[needed], np.float64)
        return self._product(exact, needed.searchsorted(rows), needed.searchsorted(vectors), coefficients)

    def store_lines(self, rows: Indexes, vectors: Indexes, out: Floats, lines: Indexes) -> None:
        form = self.space.form
        sweep(form, self._rows, rows, pack(form, self._rows, vectors), Lines(out, lines), self.threads)

    def _product(self, prepared: Rows, rows: Indexes, vectors: Indexes, coefficients: Doubles) -> Doubles:
        out, form = np.zeros((len(rows), 1)), self.space.form
        step = max(256, _PACKED_ELEMENTS // (1 + prepared.width) // 256 * 256)
        for start in range(0, len(vectors), step):
            panels = pack(form, prepared, vectors[start : start + step])
            weights = single_output_weights(coefficients[start : start + step], panels)
            sweep(form, prepared, rows, panels, Sums(out, weights), self.threads)
        return out[:, 0]


class LinearGram(TileGram):
    """A product goes through one explicit weight vector, in float64."""

    is_costly = False

    def product(self, rows: Indexes, vectors: Indexes, coefficients: Doubles) -> Doubles:
        weights = combine(self.matrix, self.space.centre, self.index[vectors], coefficients)
        return project(self.matrix, self.space.centre, self.index[rows], weights)

    exact_product = product


class StoredGram:
    """The rows and columns `index` of a kernel matrix that the user computed."""

    single_precision = is_costly = False
    cost, width = 1.0, 1

    def __init__(self, matrix: Floats, index: Indexes) -> None:
        some = slice(None, None, 1 + len(matrix) // _ROWS_CHECKED_FOR_SYMMETRY)
        if np.abs(matrix[some] - matrix[:, some].T).max() > _ASYMMETRY * np.abs(matrix[some]).max():
            warnings.warn(
                "The kernel matrix is not symmetric, so its symmetric part is used for training.", stacklevel=4
            )
            matrix = matrix / 2 + matrix.T / 2
        self._matrix, self._index = matrix, index
        self.sizes = np.sqrt(np.abs(matrix.diagonal()[index]), dtype=np.float64)
        self.rounding = np.finfo(np.float64).eps * np.square(self.sizes)

    @property
    def in_double(self) -> Gram:
        return self

    def block(self, rows: Indexes) -> Floats:
        out = empty_block(len(rows), np.float64)
        self.store_lines(rows, rows, out[:, : len(rows)], np.arange(len(rows)))
        out[:, len(rows) :] = 0
        return out

    def product(self, rows: Indexes, vectors: Indexes, coefficients: Doubles) -> Doubles:
        # The matrix is symmetric, and whole rows are the quickest to read.
        origin = np.zeros(self._matrix.shape[1])
        return combine(self._matrix, origin, self._index[vectors], coefficients)[self._index[rows]]

    exact_product = product

    def store_lines(self, rows: Indexes, vectors: Indexes, out: Floats, lines: Indexes) -> None:
        out[lines] = self._matrix[np.ix_(self._index[vectors], self._index[rows])]


def gram_of(kernel: Kernel, matrix: Matrix, index: Indexes, threads: int, may_centre: bool = False) -> TileGram:
    """The kernel matrix of matrix[index], in the lowest precision that is likely to do."""
    space = Space(kernel, matrix, index, may_centre and kernel.name == "linear")
    size = sizes(space)
    if not size.max() < _LARGEST_SIZE:
        raise InputError(f"the {kernel.name} kernel overflows on these rows; scale the features first")
    dtype = np.float32 if len(index) > SMALL_ROWS and single_suffices(space, size) else np.float64
    explicit = kernel.name == "linear" and (space.dense or space.width <= 16 * matrix.nnz)
    return (LinearGram if explicit else TileGram)(space, matrix, index, dtype, threads)
