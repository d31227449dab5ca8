"""The two containers that data comes in, dense and CSR, and the choice between them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy.sparse import csr_array

from widemargin.runtime.compiler import compiled
from widemargin.runtime.threads import in_slices

type Floats = NDArray[np.floating[Any]]
type Doubles = NDArray[np.float64]
type Indexes = NDArray[np.int64]
type Matrix = Any
"""Finite float32 or float64 rows: a C-ordered array, or a `csr_array` with sorted indices and no repeats."""

# A sparse row costs about three times as much per non-zero as a dense row does per feature.
_SPARSE_DENSITY = 0.3


class Csr(NamedTuple):
    """A CSR matrix as compiled code takes it."""

    starts: Indexes
    columns: Indexes
    values: Floats


def is_dense(matrix: Matrix) -> bool:
    return isinstance(matrix, np.ndarray)


def as_matrix(data: Any) -> Matrix:
    """Two-dimensional numbers as a `Matrix`, copied only if need be. The caller's data is never changed."""
    dtype = np.float32 if data.dtype == np.float32 else np.float64
    if is_dense(data):
        return np.require(data, dtype, ["C", "A", "E"])
    matrix = csr_array(data, dtype=dtype)
    try:
        matrix.check_format(full_check=True)
    except ValueError as error:
        raise ValueError(f"the sparse matrix is malformed: {error}") from None
    if not (matrix.has_canonical_format and matrix.data.all()):
        matrix = matrix.copy()
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
    return matrix


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    """A read-only view. Numba compiles again for a read-only array, so users' arrays are always passed as one."""
    view = array.view()
    view.setflags(write=False)
    return view


def unpacked(matrix: Matrix) -> Csr:
    """The arrays of a matrix as CSR, in the one set of types that is compiled for."""
    if is_dense(matrix):
        return Csr._make(map(read_only, _non_zeros(matrix)))
    parts = (matrix.indptr, np.int64), (matrix.indices, np.int64), (matrix.data, np.float64)
    return Csr(*(read_only(np.ascontiguousarray(array, dtype)) for array, dtype in parts))


def widened(matrix: Matrix) -> Matrix:
    """The same matrix, such that `unpacked` copies nothing."""
    if is_dense(matrix):
        return matrix
    result = csr_array(matrix)
    result.indptr, result.indices, result.data = unpacked(matrix)
    return result


def distinct(ordered: Indexes) -> Indexes:
    """`np.unique`, for indexes that are already in order."""
    is_new = np.ones(len(ordered), bool)
    np.not_equal(ordered[1:], ordered[:-1], out=is_new[1:])
    return ordered[is_new]


def merged(first: Indexes, second: Indexes) -> Indexes:
    """Two runs of indexes that are each in order, as one. The stable sort finds the runs, and only merges them."""
    return np.sort(np.concatenate([first, second]), kind="stable") if len(second) else first


def suits_sparse(non_zeros: int, rows: int, columns: int) -> bool:
    return non_zeros < _SPARSE_DENSITY * rows * columns


def non_zero_count(matrix: Matrix) -> int:
    return int(_count_non_zeros(read_only(matrix)) if is_dense(matrix) else matrix.nnz)


@compiled
def _count_non_zeros(matrix: Floats) -> int:
    count = 0
    for value in matrix.flat:
        count += int(value != 0)
    return count


def take_rows(matrix: Matrix, index: Indexes, dtype: DTypeLike, threads: int) -> Matrix:
    """matrix[index], as `dtype`."""
    if not is_dense(matrix):
        return matrix[index].astype(dtype, copy=False)
    taken = np.empty((len(index), matrix.shape[1]), dtype)
    in_slices(
        lambda some: np.copyto(taken[some], matrix.take(index[some], axis=0)), len(index), matrix.shape[1], threads
    )
    return taken


def column_ranges(matrix: Floats, index: Indexes, threads: int = 1) -> tuple[Doubles, Doubles]:
    source, width = read_only(matrix), matrix.shape[1]
    ranges = np.array(in_slices(lambda some: _ranges(source, index[some]), len(index), width, threads, unit=16))
    return ranges[:, 0].min(axis=0) + 0.0, ranges[:, 1].max(axis=0) + 0.0  # −0 becomes 0.


@compiled
def _ranges(matrix: Floats, index: Indexes) -> Doubles:
    ranges = np.empty((2, matrix.shape[1]))
    low, high = ranges[0], ranges[1]
    for column in range(len(low)):
        low[column], high[column] = np.inf, -np.inf
    for row in index:
        for column in range(len(low)):
            value = matrix[row, column]
            low[column] = value if value < low[column] else low[column]
            high[column] = value if value > high[column] else high[column]
    return ranges


def to_dense(matrix: Matrix) -> Matrix:
    return matrix if is_dense(matrix) else matrix.toarray()


def to_sparse(matrix: Matrix) -> Matrix:
    if not is_dense(matrix):
        return matrix
    starts, columns, values = _non_zeros(matrix)
    return csr_array((values, columns, starts), shape=matrix.shape)


def _non_zeros(matrix: Floats) -> Csr:
    room = non_zero_count(matrix) + 1
    result = Csr(np.zeros(len(matrix) + 1, np.int64), np.empty(room, np.int64), np.empty(room))
    collect_non_zeros(read_only(matrix), result)
    return Csr(result.starts, result.columns[:-1], result.values[:-1])


@compiled
def collect_non_zeros(matrix: Floats, result: Csr) -> None:
    starts, columns, values = result
    end = np.uint64(0)
    for row in range(matrix.shape[0]):
        for column in range(matrix.shape[1]):  # Writing every element, zero or not, avoids a branch.
            columns[end] = column
            values[end] = matrix[row, column]
            end += np.uint64(matrix[row, column] != 0)
        starts[row + 1] = end


def in_fastest_layout(matrix: Matrix) -> Matrix:
    return to_sparse(matrix) if suits_sparse(non_zero_count(matrix), *matrix.shape) else to_dense(matrix)


def stored_bytes(matrix: Matrix) -> tuple[int, int]:
    """The bytes that a matrix takes dense, and as CSR with the narrowest indices."""
    (rows, columns), count, item = matrix.shape, non_zero_count(matrix), matrix.dtype.itemsize
    column_bytes, start_bytes = (np.min_scalar_type(largest).itemsize for largest in (columns, count))
    return rows * columns * item, count * (item + column_bytes) + (rows + 1) * start_bytes
