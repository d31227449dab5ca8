"""The sweep: rows against all panels, with the kernel values either stored or weighted and summed.

A gradient update, the catching up of shrunk rows and a prediction are all the same sum. Threads split the rows and
never a sum, so the thread count does not change any result.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from widemargin.kernels.cpu.panels import Panels, SparsePanels, Weights
from widemargin.kernels.cpu.rows import DenseRows, TileRows
from widemargin.kernels.cpu.tile import TILE_ROWS, Chunk, multiply_panel, multiply_tail
from widemargin.kernels.functions import Form, apply_kernel
from widemargin.kernels.matrix import Csr, Doubles, Floats, Indexes
from widemargin.runtime.aligned import aligned_empty, lanes_for
from widemargin.runtime.compiler import by_first_argument, compiled, helper
from widemargin.runtime.simd import (
    SUM_LANES,
    VALUE_BYTES,
    add_to_sum,
    broadcast,
    claim,
    filled,
    lane_count,
    load,
    multiply_add,
    square_side,
    store,
    take_sum,
    transpose,
)
from widemargin.runtime.threads import raise_if_cancelled, run_together

_CHUNK_ROWS = 8 * TILE_ROWS  # Their strip stays in L1.
_SCRATCH_BYTES = 1 << 19  # Half of L2.
_MOST_SCALAR_ROWS = 2

# Work is counted in multiply-adds of one SIMD value, which take about half a nanosecond.
KERNEL_FUNCTION_WORK = 12
_WORK_PER_CLAIM = 10_000  # Threads then seldom meet at the shared cursor.
_WORK_PER_THREAD = 60_000  # Waking a thread costs about this much.
_WORK_BETWEEN_INTERRUPTS = 200_000_000


class Sums(NamedTuple):
    """out[row, output] += Σ weights[output, vector] k(row, vector)."""

    out: Doubles
    weights: Weights | Csr
    """A CSR of outputs × vectors suits very many outputs with few vectors each, which would leave most lanes empty."""


class Block(NamedTuple):
    """out[row, first_column + vector] = k(row, vector), with the vectors padded to whole panels."""

    out: Floats
    first_column: int = 0


class Transposed(NamedTuple):
    """out.flat[starts[vector] + row] = k(row, vector)."""

    out: Floats
    starts: Indexes
    strip_starts: Indexes
    """Where the strip's first rows start."""


type Sink = Sums | Block | Transposed


class SweepPlan(NamedTuple):
    chunk_rows: int
    claim_rows: int
    sum_count: int
    tail_count: int
    work: int
    """Roughly what one row costs against all the panels."""
    is_triangular: bool
    """Whether row i needs only the vectors up to i."""


@helper
def _kernel_values(form: Form, chunk: Chunk, row: int, vector_offsets: Any) -> Any:
    """The offsets are added last: they are the largest terms, and would cost the dot product its low bits."""
    offsets = vector_offsets + broadcast(chunk.row_offsets, chunk.members[row])
    return apply_kernel(form, multiply_add(load(chunk.strip, row * lane_count(chunk.strip)), form.scale, offsets))


def _weigh_strip(
    weights: Weights, output_count: int, form: Form, panel: int, offsets: Any, chunk: Chunk, sums: Doubles
) -> None:
    lanes = lane_count(chunk.strip)
    first, last = weights.starts[panel], weights.starts[panel + 1]
    for row in range(len(chunk.members)):
        values = _kernel_values(form, chunk, row, offsets)
        for entry in range(first, last):
            place = (row * output_count + weights.outputs[np.uint64(entry)]) * SUM_LANES
            add_to_sum(sums, place, values * load(weights.values, entry * lanes))


def _store_strip(
    sink: Block, form: Form, panel: int, offsets: Any, first_row: int, chunk: Chunk, sums: Doubles
) -> None:
    lanes = lane_count(chunk.strip)
    for row in range(len(chunk.members)):
        place = (first_row + row) * sink.out.shape[1] + sink.first_column + panel * lanes
        store(sink.out, place, _kernel_values(form, chunk, row, offsets))


def _transpose_strip(
    sink: Transposed, form: Form, panel: int, offsets: Any, first_row: int, chunk: Chunk, sums: Doubles
) -> None:
    lanes, side = lane_count(chunk.strip), square_side(chunk.strip)
    for row in range(len(chunk.members)):
        store(chunk.strip, row * lanes, _kernel_values(form, chunk, row, offsets))
    for first_lane in range(0, min(lanes, len(sink.starts) - panel * lanes), side):
        starts = sink.starts[panel * lanes + first_lane :][:side]
        squared = len(chunk.members) // side * side if len(starts) == side else 0
        for row in range(0, squared, side):
            transpose(chunk.strip, sink.strip_starts, row * lanes + first_lane, sink.out, starts, first_row + row)
        for lane in range(len(starts)):
            for row in range(squared, len(chunk.members)):
                sink.out[np.uint64(starts[lane] + first_row + row)] = chunk.strip[row * lanes + first_lane + lane]


def _add_panel_totals(weights: Weights, out: Doubles, sums: Doubles) -> None:
    for row in range(len(out)):
        for output in range(out.shape[1]):
            out[row, output] += take_sum(sums, (row * out.shape[1] + output) * SUM_LANES)


def _keep_strip(
    weights: Csr, output_count: int, form: Form, panel: int, offsets: Any, chunk: Chunk, sums: Doubles
) -> None:
    """Keep the values with the chunk's rows across the lanes, so that each coefficient will cost one product."""
    lanes, count = lane_count(chunk.strip), len(chunk.members)
    for row in range(count):
        store(chunk.strip, row * lanes, _kernel_values(form, chunk, row, offsets))
    for lane in range(lanes):
        for row in range(count):
            sums[np.uint64((panel * lanes + lane) * count + row)] = chunk.strip[np.uint64(row * lanes + lane)]


def _add_sparse_totals(weights: Csr, out: Doubles, sums: Doubles) -> None:
    """A few rows are summed without SIMD, by the same operations in the same order, and so to the same bits."""
    (starts, vectors, values), row_count, totals = weights, len(out), sums[-lane_count(sums) :]
    if row_count <= _MOST_SCALAR_ROWS:
        for row in range(row_count):
            for output in range(out.shape[1]):
                total = 0.0
                for entry in range(np.uint64(starts[output]), np.uint64(starts[output + 1])):
                    total += sums[np.uint64(vectors[entry] * row_count + row)] * values[entry]
                out[row, output] += total
        return
    for output in range(out.shape[1]):
        by_row = filled(sums, 0)
        for entry in range(np.uint64(starts[output]), np.uint64(starts[output + 1])):
            by_row = by_row + load(sums, vectors[entry] * row_count) * values[entry]
        store(totals, 0, by_row)
        for row in range(row_count):
            out[row, output] += totals[row]


_take_strip = by_first_argument({Weights: _weigh_strip, Csr: _keep_strip})
_take_totals = by_first_argument({Weights: _add_panel_totals, Csr: _add_sparse_totals})


def _sum_strip(sink: Sums, form: Form, panel: int, offsets: Any, first_row: int, chunk: Chunk, sums: Doubles) -> None:
    _take_strip(sink.weights, sink.out.shape[1], form, panel, offsets, chunk, sums)


def _add_totals(sink: Sums, first_row: int, row_count: int, sums: Doubles) -> None:
    _take_totals(sink.weights, sink.out[first_row : first_row + row_count], sums)


def _nothing_to_total(sink: Block | Transposed, first_row: int, row_count: int, sums: Doubles) -> None:
    """Stored values are complete as they are."""


_consume_strip = by_first_argument({Sums: _sum_strip, Block: _store_strip, Transposed: _transpose_strip})
_finish_chunk = by_first_argument({Sums: _add_totals, Block: _nothing_to_total, Transposed: _nothing_to_total})


@compiled
def sweep_claimed_rows(
    form: Form, rows: TileRows, index: Indexes, panels: Panels, sink: Sink, plan: SweepPlan, cursor: Indexes
) -> None:
    lanes, chunk_rows = lane_count(panels.offsets), min(plan.chunk_rows, len(index) + 1)
    strip = aligned_empty(chunk_rows * lanes, panels.offsets)
    tail_products = aligned_empty(chunk_rows * plan.tail_count, panels.offsets)
    sums = aligned_empty(chunk_rows * plan.sum_count * SUM_LANES, np.empty(0))
    for place in range(len(sums)):
        sums[place] = 0
    while True:
        claimed = claim(cursor, plan.claim_rows)
        if claimed >= len(index):
            return
        end = min(claimed + plan.claim_rows, len(index))
        for first_row in range(claimed, end, chunk_rows):
            last_row = min(first_row + chunk_rows, end)
            vector_count = min(last_row, len(panels.offsets)) if plan.is_triangular else len(panels.offsets)
            chunk = Chunk(index[first_row:last_row], vector_count, rows.offsets, strip, tail_products)
            multiply_tail(rows, form, panels, chunk)
            for panel in range(-(-vector_count // lanes)):
                multiply_panel(rows, form, panels, panel * lanes, chunk)
                _consume_strip(sink, form, panel, load(panels.offsets, panel * lanes), first_row, chunk, sums)
            _finish_chunk(sink, first_row, len(chunk.members), sums)


def plan_for(form: Form, rows: TileRows, panels: Panels, sum_count: int, is_triangular: bool = False) -> SweepPlan:
    panel_count, tail_count = panels.offsets.nbytes // VALUE_BYTES, 0
    if isinstance(rows, DenseRows):
        work = 1 + panel_count * (rows.width + KERNEL_FUNCTION_WORK)
    else:
        head, tail = (int(part.starts[-1]) // max(1, len(rows.offsets)) for part in (rows.head, rows.tail))
        tail_work = 16 * tail * (1 + len(panels.offsets) // (1 if form.by_differences else 256))
        work = 1 + panel_count * (2 * head + KERNEL_FUNCTION_WORK) + tail_work
    if isinstance(panels, SparsePanels) and (form.by_differences or len(panels.owners)):
        tail_count = len(panels.offsets)
    affordable_tiles = _SCRATCH_BYTES // (8 * TILE_ROWS * (1 + sum_count * SUM_LANES + tail_count))
    chunk_rows = min(_CHUNK_ROWS, TILE_ROWS * max(1, affordable_tiles))
    claim_rows = chunk_rows * (1 + _WORK_PER_CLAIM // (chunk_rows * work))
    return SweepPlan(chunk_rows, claim_rows, sum_count, tail_count, work, is_triangular)


def sparse_plan(plan: SweepPlan, panels: Panels) -> SweepPlan:
    """The plan for CSR weights. Its scratch space holds a chunk's values, and two SIMD values to spare."""
    lanes = lanes_for(np.float64)
    sum_count = (len(panels.offsets) + 2 * lanes) // SUM_LANES
    return plan._replace(chunk_rows=lanes, claim_rows=lanes, sum_count=sum_count)


def sweep(
    form: Form, rows: TileRows, index: Indexes, panels: Panels, sink: Sink, threads: int, is_triangular: bool = False
) -> None:
    """Evaluate rows[index] against the panels. Row i of the sink belongs to index[i]."""
    plan = plan_for(form, rows, panels, sink.out.shape[1] if isinstance(sink, Sums) else 0, is_triangular)
    most = 1 + len(index) * plan.work // (2 * _WORK_PER_THREAD)
    step = threads * max(plan.claim_rows, _WORK_BETWEEN_INTERRUPTS // plan.work)
    for start in range(0, len(index), step):
        raise_if_cancelled()
        arguments = form, rows, index[: start + step], panels, sink, plan, np.array([start])
        run_together(partial(sweep_claimed_rows, *arguments), threads, most)
