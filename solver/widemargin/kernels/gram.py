"""The kernel matrix of the training rows, as the few operations that solvers need. It is never held whole."""

import math
from functools import cached_property
from typing import Protocol

import numpy as np
from numpy.typing import DTypeLike

from widemargin.errors import InputError
from widemargin.kernels.functions import Kernel
from widemargin.kernels.linear import combine, project
from widemargin.kernels.matrix import Doubles, Floats, Indexes, Matrix, distinct
from widemargin.kernels.panels import aligned_empty, lanes_for, pack, single_output_weights
from widemargin.kernels.rows import Rows
from widemargin.kernels.space import Space
from widemargin.kernels.sweep import Block, Lines, Sums, sweep

SMALL_ROWS = 384
"""Up to here a problem is solved in float64: checking a float32 result would cost more than it saves."""
_LARGEST_SINGLE_ROUNDING = 1e-3
_SINGLE_RANGE = 1e12
_LARGEST_KERNEL_VALUE = 1e150
_COSTLY = 128
_PACKED_ELEMENTS = 1 << 21


class Gram(Protocol):
    @property
    def single_precision(self) -> bool: ...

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
        self.rounding = _rounding(space, matrix, dtype)
        self.width = space.width
        self.cost = float(space.width if space.dense else 3 * matrix.nnz / matrix.shape[0])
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
        self._matrix, self._index = matrix, index
        self.rounding = np.finfo(np.float64).eps * np.abs(matrix.diagonal()[index].astype(np.float64))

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


def _magnitudes(space: Space) -> Doubles:
    """For each row, the size of the terms that cancel in its kernel values, times the kernel function's slope."""
    kernel, norms = space.kernel, space.norms
    if space.form.by_differences:
        return np.ones(len(norms))
    if kernel.name == "rbf":
        return 1 + 3 * kernel.gamma * norms  # k(x, v) γ (‖x‖² + ‖v‖²) stays below this for every v.
    with np.errstate(over="ignore", invalid="ignore"):
        dots: Doubles = np.sqrt(norms) * math.sqrt(norms.mean())
        if kernel.name == "linear":
            return dots
        t = kernel.gamma * dots + abs(kernel.coef0)
        return 1 + t if kernel.name == "sigmoid" else max(1, kernel.degree) * t**kernel.degree


def _rounding(space: Space, matrix: Matrix, dtype: DTypeLike) -> Doubles:
    terms = space.width if space.dense else matrix.nnz / matrix.shape[0]
    return (2.0**-24 if dtype == np.float32 else 2.0**-53) * (8 + math.sqrt(terms)) * _magnitudes(space)


def _single_suffices(space: Space, matrix: Matrix) -> bool:
    if len(space.norms) <= SMALL_ROWS or space.form.by_differences:
        return False
    magnitudes = _magnitudes(space)
    extremes = (space.norms.max(), space.form.scale, magnitudes.max())
    if not all(1 / _SINGLE_RANGE < extreme < _SINGLE_RANGE for extreme in extremes):
        return False
    # RBF and sigmoid values are at most 1, however large the terms that cancel in them.
    bounded = space.kernel.name in ("rbf", "sigmoid")
    return not bounded or _rounding(space, matrix, np.float32).mean() <= _LARGEST_SINGLE_ROUNDING


def gram_of(kernel: Kernel, matrix: Matrix, index: Indexes, threads: int, may_centre: bool = False) -> TileGram:
    """The kernel matrix of matrix[index], in the lowest precision that is likely to do."""
    space = Space(kernel, matrix, index, may_centre and kernel.name == "linear")
    if not _magnitudes(space).max() < _LARGEST_KERNEL_VALUE:
        raise InputError(f"the {kernel.name} kernel overflows on these rows; scale the features first")
    dtype = np.float32 if _single_suffices(space, matrix) else np.float64
    explicit = kernel.name == "linear" and (space.dense or space.width <= 16 * matrix.nnz)
    return (LinearGram if explicit else TileGram)(space, matrix, index, dtype, threads)
