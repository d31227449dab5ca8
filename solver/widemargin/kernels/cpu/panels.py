"""Vectors packed across the SIMD lanes, and the coefficients that go with them."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from widemargin.kernels.cpu.rows import DenseRows, TileRows
from widemargin.kernels.functions import Form
from widemargin.kernels.matrix import Csr, Floats, Indexes, Matrix, distinct
from widemargin.runtime.aligned import aligned_empty, lanes_for, large_aligned_empty
from widemargin.runtime.compiler import compiled, compiled_briefly, helper
from widemargin.runtime.prefetch import LOOKAHEAD, prefetch
from widemargin.runtime.simd import VALUE_BYTES, lane_count, square_side, store, transpose
from widemargin.runtime.threads import in_slices

WHOLE_PANELS = 256
"""Vectors that fill whole panels on any processor, and are enough to repay a pass over the rows."""


class DensePanels(NamedTuple):
    """A panel is one SIMD value's worth of vectors, feature by feature. Spare lanes hold zeros."""

    offsets: Floats
    values: Floats
    """Flat [panel, feature, lane]."""


class SparsePanels(NamedTuple):
    """Panels of the head columns, and for the tail an inverted index whose buckets are a column's low bits."""

    offsets: Floats
    values: Floats
    postings: Csr
    owners: Indexes
    """The vector that each posting belongs to, rising within a bucket."""
    source: Csr
    members: Indexes
    """With `source`, the vectors' tails as rows, for summing squared differences."""


type Panels = DensePanels | SparsePanels


class Weights(NamedTuple):
    """Coefficients by panel. A panel lists only the outputs that it feeds, with one SIMD value for each."""

    starts: Indexes
    outputs: Indexes
    values: Floats


@compiled_briefly
def strides(step: int, count: int) -> Indexes:
    """0, step, 2 step, …, which compiles much sooner than `np.arange`."""
    multiples = np.empty(count, np.int64)
    for position in range(count):
        multiples[position] = position * step
    return multiples


def pack(form: Form, rows: TileRows, members: Indexes, threads: int = 1) -> Panels:
    offsets, width = _pack_offsets(form.shift, rows.offsets, members), rows.width
    fill: Callable[[Indexes, Floats], None]
    if isinstance(rows, DenseRows):
        fill, dtype = partial(_pack_dense, rows.values, width), rows.values.dtype
    else:
        fill, dtype = partial(_pack_head, rows.head, width), offsets.dtype
    values = large_aligned_empty(len(offsets) * width, dtype)
    in_slices(
        lambda some: fill(members[some], values[some.start * width :]), len(members), width, threads, lanes_for(dtype)
    )
    if isinstance(rows, DenseRows):
        return DensePanels(offsets, values)
    starts, columns, entries, owners = _invert_tail(rows.tail, members)
    return SparsePanels(offsets, values, Csr(starts, columns, entries), owners, rows.tail, members)


@compiled_briefly
def _pack_offsets(shift: float, row_offsets: Floats, members: Indexes) -> Floats:
    lanes = lane_count(row_offsets)
    offsets = aligned_empty(-(-len(members) // lanes) * lanes, row_offsets)
    for vector in range(len(offsets)):
        offsets[vector] = row_offsets[members[vector]] + shift if vector < len(members) else 0.0
    return offsets


@helper
def _clear_panels(values: Floats, width: int, first_vector: int, vector_count: int) -> None:
    """Zero the panels that hold the vectors from this one on."""
    lanes = lane_count(values)
    for place in range(first_vector // lanes * width, -(-vector_count // lanes) * width):
        store(values, place * lanes, 0)


@compiled
def _pack_dense(rows: Floats, width: int, members: Indexes, values: Floats) -> None:
    lanes, side = lane_count(rows), square_side(rows)
    _clear_panels(values, width, len(members), len(members))
    starts, places = np.empty(side, np.int64), strides(lanes, side)
    for first in range(0, len(members), side):
        some, start = members[first : first + side], first // lanes * lanes * width + first % lanes
        for lane in range(len(some)):
            starts[lane] = some[lane] * width
            coming = members[min(first + lane + 2 * side, len(members) - 1)] * width
            prefetch(rows, coming)
            prefetch(rows, coming + width - 1)
        squared = width // side * side if len(some) == side else 0
        for feature in range(0, squared, side):
            transpose(rows, starts, feature, values, places, start + feature * lanes)
        for feature in range(squared, width):
            for lane in range(len(some)):
                values[np.uint64(start + feature * lanes + lane)] = rows[np.uint64(some[lane]), feature]


@compiled
def _pack_head(head: Csr, width: int, members: Indexes, values: Floats) -> None:
    lanes = lane_count(values)
    _clear_panels(values, width, 0, len(members))
    for vector in range(len(members)):
        start = vector // lanes * lanes * width + vector % lanes
        coming = head.starts[members[min(vector + LOOKAHEAD, len(members) - 1)]]
        prefetch(head.starts, members[min(vector + 2 * LOOKAHEAD, len(members) - 1)])
        prefetch(head.columns, coming)
        prefetch(head.values, coming)
        for entry in range(head.starts[members[vector]], head.starts[members[vector] + 1]):
            values[start + head.columns[entry] * lanes] = head.values[entry]


@compiled
def _invert_tail(tail: Csr, members: Indexes) -> Any:
    """A counting sort of the tails by bucket. The number of buckets follows the non-zeros, not the width."""
    count, buckets = 0, 1
    for row in members:
        count += tail.starts[row + 1] - tail.starts[row]
    while buckets < 2 * count:
        buckets *= 2
    starts = np.zeros(buckets + 1, np.int64)
    for row in members:
        for entry in range(tail.starts[row], tail.starts[row + 1]):
            starts[tail.columns[entry] & (buckets - 1)] += 1
    for bucket in range(buckets):
        starts[bucket + 1] += starts[bucket]
    columns, values, owners = np.zeros(count, np.int64), aligned_empty(count, tail.values), np.zeros(count, np.int64)
    for vector in range(len(members) - 1, -1, -1):
        for entry in range(tail.starts[members[vector]], tail.starts[members[vector] + 1]):
            bucket = tail.columns[entry] & (buckets - 1)
            starts[bucket] -= 1
            place = starts[bucket]
            columns[place], values[place], owners[place] = tail.columns[entry], tail.values[entry], vector
    return starts, columns, values, owners


def dense_weights(coefficients: Floats, panels: Panels) -> Weights:
    """Weights for a vector of coefficients, or for a matrix with a column for each output."""
    outputs, count = coefficients.size // len(coefficients), panels.offsets.nbytes // VALUE_BYTES
    values = np.zeros((len(panels.offsets), outputs), panels.offsets.dtype)
    values[: len(coefficients)] = coefficients.reshape(-1, outputs)
    by_panel = values.reshape(count, -1, outputs).transpose(0, 2, 1).ravel()
    return Weights(np.arange(0, (count + 1) * outputs, outputs), np.arange(count * outputs) % outputs, by_panel)


def fed_count(coefficients: Matrix, panels: Panels) -> int:
    """About how many SIMD values `sparse_weights` would hold."""
    panel = coefficients.indices // lanes_for(panels.offsets.dtype)
    return int(np.count_nonzero(panel[1:] != panel[:-1]))


def sparse_weights(coefficients: Matrix, panels: Panels) -> Weights:
    """Weights for a CSR outputs × vectors matrix. They are fewest when neighbours feed the same outputs."""
    output_count, lanes = coefficients.shape[0], lanes_for(panels.offsets.dtype)
    panel, lane = np.divmod(coefficients.indices.astype(np.int64), lanes)
    keys = panel * output_count + np.arange(output_count).repeat(np.diff(coefficients.indptr))
    blocks = distinct(np.sort(keys))
    values = aligned_empty(len(blocks) * lanes, panels.offsets)
    values[:] = 0
    values[blocks.searchsorted(keys) * lanes + lane] = coefficients.data
    starts = np.searchsorted(blocks, np.arange(len(panels.offsets) // lanes + 1) * output_count)
    return Weights(starts, blocks % output_count, values)
