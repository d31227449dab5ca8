"""Rows in the form that the tile streams: in the working precision, each with its offset."""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from widemargin.kernels.cpu.terms import dense_offset_term, distance_term
from widemargin.kernels.functions import Form
from widemargin.kernels.matrix import Csr, Doubles, Floats, Indexes, read_only
from widemargin.runtime.compiler import compiled, compiled_sums
from widemargin.runtime.threads import in_slices


class DenseRows(NamedTuple):
    offsets: Floats
    width: int
    values: Floats


class SparseRows(NamedTuple):
    """Common columns (the head) are packed densely and multiplied with SIMD. The rest (the tail) are looked up."""

    offsets: Floats
    width: int
    """The number of head columns."""
    head: Csr
    """Its columns are positions among the head columns."""
    tail: Csr


type TileRows = DenseRows | SparseRows


def dense_rows(
    matrix: Floats, index: Indexes, centre: Doubles, form: Form, dtype: DTypeLike, threads: int = 1
) -> DenseRows:
    """matrix[index] − centre."""
    offsets, values, source = np.empty(len(index), dtype), np.empty((len(index), len(centre)), dtype), read_only(matrix)
    in_slices(
        lambda some: subtract_centre(source, index[some], centre, form, offsets[some], values[some]),
        *values.shape,
        threads,
    )
    return DenseRows(offsets, len(centre), values)


@compiled_sums
def subtract_centre(
    matrix: Floats, index: Indexes, centre: Doubles, form: Form, offsets: Floats, values: Floats
) -> None:
    for row in range(len(index)):
        source, norm = index[row], 0.0
        for column in range(len(centre)):
            values[row, column] = matrix[source, column] - centre[column]
        for column in range(len(centre)):  # Apart from the writes: see `compiled_sums`.
            norm += dense_offset_term(form, values[row, column])
        offsets[row] = form.norm_scale * norm if form.norm_scale else 0.0


def sparse_rows(matrix: Csr, index: Indexes, head: Indexes, form: Form, dtype: DTypeLike) -> SparseRows:
    """matrix[index]. `head` gives each leading column's position in the head, or −1, and ends with the head's size."""
    room = int((matrix.starts[index + 1] - matrix.starts[index]).sum())
    # Pages that are never written take no memory, so room for every non-zero in both parts costs nothing.
    parts = (Csr(np.zeros(len(index) + 1, np.int64), np.empty(room, np.int64), np.empty(room, dtype)) for _ in range(2))
    rows = SparseRows(np.empty(len(index), dtype), int(head[-1]), *parts)
    split_columns(matrix, index, head, form, rows)
    return rows


@compiled
def split_columns(matrix: Csr, index: Indexes, places: Indexes, form: Form, rows: SparseRows) -> None:
    head, tail = rows.head, rows.tail
    head_end = tail_end = 0
    for row in range(len(index)):
        norm = 0.0
        for entry in range(matrix.starts[index[row]], matrix.starts[index[row] + 1]):
            column, value = matrix.columns[entry], matrix.values[entry]
            norm += distance_term(form, value)
            place = places[column] if column < len(places) - 1 else -1
            # Both parts are written and one advances: which part a column is in cannot be predicted.
            head.columns[head_end], head.values[head_end] = place, value
            tail.columns[tail_end], tail.values[tail_end] = column, value
            head_end += place >= 0
            tail_end += place < 0
        head.starts[row + 1], tail.starts[row + 1] = head_end, tail_end
        rows.offsets[row] = form.norm_scale * norm if form.norm_scale else 0.0
