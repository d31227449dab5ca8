"""The tile: x·v, for a few rows against one panel of vectors.

The vectors lie in the SIMD lanes and each row's features are broadcast, so a row costs only its non-zeros, and its
result does not depend on the rows beside it. Results go to the strip, one SIMD value a row, which stays in L1.
"""

from typing import NamedTuple

import numpy as np

from widemargin.kernels.compiler import by_first_argument, helper
from widemargin.kernels.functions import Form
from widemargin.kernels.matrix import Csr, Floats, Indexes
from widemargin.kernels.panels import DensePanels, SparsePanels
from widemargin.kernels.rows import DenseRows, SparseRows
from widemargin.kernels.simd import broadcast, filled, lane_count, load, multiply_add, store

TILE_ROWS = 6


class Chunk(NamedTuple):
    """The rows that one thread is working on, and its scratch space."""

    members: Indexes
    row_offsets: Floats
    strip: Floats
    tail_products: Floats
    """Flat [row, vector]; empty when the panels have no tail."""


def _dense_tile(rows: DenseRows, form: Form, panels: DensePanels, first_vector: int, chunk: Chunk) -> None:
    x, v, width, members, strip = rows.values, panels.values, rows.width, chunk.members, chunk.strip
    lanes, start = lane_count(v), first_vector * width
    tiled = 0 if form.by_differences else len(members) // TILE_ROWS * TILE_ROWS
    for row in range(0, tiled, TILE_ROWS):
        r0, r1, r2 = members[row], members[row + 1], members[row + 2]
        r3, r4, r5 = members[row + 3], members[row + 4], members[row + 5]
        t0 = t1 = t2 = t3 = t4 = t5 = filled(x, 0)
        for feature in range(width):
            vectors = load(v, start + feature * lanes)
            t0 = multiply_add(broadcast(x, r0 * width + feature), vectors, t0)
            t1 = multiply_add(broadcast(x, r1 * width + feature), vectors, t1)
            t2 = multiply_add(broadcast(x, r2 * width + feature), vectors, t2)
            t3 = multiply_add(broadcast(x, r3 * width + feature), vectors, t3)
            t4 = multiply_add(broadcast(x, r4 * width + feature), vectors, t4)
            t5 = multiply_add(broadcast(x, r5 * width + feature), vectors, t5)
        store(strip, row * lanes, t0)
        store(strip, (row + 1) * lanes, t1)
        store(strip, (row + 2) * lanes, t2)
        store(strip, (row + 3) * lanes, t3)
        store(strip, (row + 4) * lanes, t4)
        store(strip, (row + 5) * lanes, t5)
    for row in range(tiled, len(members)):
        r0, t0 = members[row], filled(x, 0)
        if form.by_differences:
            for feature in range(width):
                difference = broadcast(x, r0 * width + feature) - load(v, start + feature * lanes)
                t0 = multiply_add(difference, difference, t0)
            t0 = t0 * form.norm_scale
        else:
            for feature in range(width):
                t0 = multiply_add(broadcast(x, r0 * width + feature), load(v, start + feature * lanes), t0)
        store(strip, row * lanes, t0)


def _sparse_tile(rows: SparseRows, form: Form, panels: SparsePanels, first_vector: int, chunk: Chunk) -> None:
    head, v, members = rows.head, panels.values, chunk.members
    lanes, start = lane_count(v), first_vector * rows.width
    for row in range(len(members)):
        member, t = np.uint64(members[row]), filled(v, 0)
        if len(chunk.tail_products):
            t = load(chunk.tail_products, row * len(panels.offsets) + first_vector)
        for entry in range(head.starts[member], head.starts[member + np.uint64(1)]):
            t = multiply_add(broadcast(head.values, entry), load(v, start + head.columns[np.uint64(entry)] * lanes), t)
        store(chunk.strip, row * lanes, t)


@helper
def _squared_distance(a: Csr, a_row: int, b: Csr, b_row: int) -> float:
    i, i_end, j, j_end = a.starts[a_row], a.starts[a_row + 1], b.starts[b_row], b.starts[b_row + 1]
    total = 0.0
    while i < i_end or j < j_end:
        from_a = j == j_end or (i < i_end and a.columns[i] <= b.columns[j])
        from_b = i == i_end or (j < j_end and b.columns[j] <= a.columns[i])
        difference = (a.values[i] if from_a else 0.0) - (b.values[j] if from_b else 0.0)
        total += difference * difference
        i, j = i + from_a, j + from_b
    return total


def _sparse_tail(rows: SparseRows, form: Form, panels: SparsePanels, chunk: Chunk) -> None:
    """The tail's share of t, for the chunk's rows against every vector."""
    tail, postings, products = rows.tail, panels.postings, chunk.tail_products
    if not len(products):
        return
    for row in range(len(chunk.members)):
        member, start = chunk.members[row], row * len(panels.offsets)
        for vector in range(0, len(panels.offsets), lane_count(products)):
            store(products, start + vector, 0)
        if form.by_differences:
            for vector in range(len(panels.members)):
                distance = _squared_distance(tail, member, panels.source, panels.members[vector])
                products[start + vector] = form.norm_scale * distance
            continue
        for entry in range(tail.starts[member], tail.starts[member + 1]):
            column, value = tail.columns[np.uint64(entry)], tail.values[np.uint64(entry)]
            bucket = np.uint64(column & (len(postings.starts) - 2))
            for posting in range(np.uint64(postings.starts[bucket]), np.uint64(postings.starts[bucket + np.uint64(1)])):
                if postings.columns[posting] == column:
                    products[np.uint64(start + panels.owners[posting])] += value * postings.values[posting]


def _no_tail(rows: DenseRows, form: Form, panels: DensePanels, chunk: Chunk) -> None:
    """Dense rows are all head."""


multiply_tail = by_first_argument({DenseRows: _no_tail, SparseRows: _sparse_tail})
multiply_panel = by_first_argument({DenseRows: _dense_tile, SparseRows: _sparse_tile})
