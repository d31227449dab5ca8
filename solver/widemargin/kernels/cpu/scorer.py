"""A slice of rows to a model's outputs, in one compiled call that is passed nothing but the rows and the outputs."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from widemargin.kernels.cpu.fixed_point import Grid, round_to_grid
from widemargin.kernels.cpu.layout import Layout
from widemargin.kernels.cpu.panels import Panels, Weights, fed_count, pack, sparse_weights
from widemargin.kernels.cpu.rows import DenseRows, SparseRows, TileRows, split_columns, subtract_centre
from widemargin.kernels.cpu.sweep import Sums, SweepPlan, plan_for, sparse_plan, sweep_claimed_rows
from widemargin.kernels.functions import Form
from widemargin.kernels.linear import matvec_dense, matvec_sparse
from widemargin.kernels.matrix import Csr, Doubles, Floats, Indexes, Matrix, collect_non_zeros, read_only
from widemargin.kernels.operator import Scorer, Scorers
from widemargin.runtime.aligned import lanes_for
from widemargin.runtime.binding import bind, call, constants
from widemargin.runtime.compiler import compiled, helper

type _Score = Callable[[Matrix, Doubles], float]

_SECONDS_PER_WORK = 0.6e-9
_SPARSE_GAIN = 1.5  # Sums by coefficient must gain this much, since they are the slower for a single row.
_SECONDS_PER_SLICE = 2e-4  # Long enough to repay a thread's Python, and short enough to share the work evenly.
_SECONDS_PER_SPARSE_SLICE = 1e-3  # SciPy copies each one.
_ELEMENTS_PER_SLICE = 1 << 21  # It bounds the copy of a slice's dense rows.
_FEWEST_SLICE_ROWS = 48  # One chunk of the sweep.
_OUT = np.empty((0, 0))
_CSR = Csr._make(read_only(np.empty(0, dtype)) for dtype in (np.int64, np.int64, np.float64))


class _Swept(NamedTuple):
    """What a sweep takes, beside the rows."""

    form: Form
    panels: Panels
    weights: Weights | Csr
    plan: SweepPlan
    intercepts: Doubles


def linear_scorers(weights: Doubles, intercepts: Doubles) -> Scorers:
    """For explicit weights, outputs × features."""
    weights, intercepts, width = np.array(weights, order="C"), np.array(intercepts), weights.shape[1]
    seconds = _SECONDS_PER_WORK * len(intercepts) * (8 + min(width, 1000))

    @cache
    def for_type(dtype: np.dtype[Any] | None) -> Scorer:
        if dtype is None:
            return _sliced(
                _taking_csr(bind(_project_sparse_rows, (weights, intercepts), *_CSR, _OUT)), None, seconds, 1
            )
        score = bind(_project_dense_rows, (weights, intercepts, np.zeros(width)), _dense(dtype), _OUT)
        return _sliced(score, dtype, seconds, width)

    return Scorers(for_type, seconds)


def kernel_scorers(
    layout: Layout, grid: Grid | None, form: Form, vectors: TileRows, coefficients: Matrix, intercepts: Doubles
) -> Scorers:
    """Vectors on a grid take only dense rows, and give NaN for one that does not fit it."""
    panels = pack(form, vectors, np.arange(len(vectors.offsets)))
    plan = plan_for(form, vectors, panels, len(intercepts))
    # In SIMD values: a product for each panel that feeds an output, or for each coefficient and a transposition.
    by_panel = 3 * (fed_count(coefficients, panels) + len(intercepts))
    by_coefficient = 2 * coefficients.nnz // lanes_for(np.float64) + len(intercepts) + len(panels.offsets)
    weights: Weights | Csr
    if _SPARSE_GAIN * by_coefficient < by_panel:
        starts, members = coefficients.indptr.astype(np.int64), coefficients.indices.astype(np.int32, copy=False)
        weights, plan = Csr._make(map(read_only, (starts, members, coefficients.data))), sparse_plan(plan, panels)
    else:
        weights = sparse_weights(coefficients, panels)
    swept = _Swept(form, panels, weights, plan, np.array(intercepts))
    seconds = _SECONDS_PER_WORK * (plan.work + min(by_panel, _SPARSE_GAIN * by_coefficient))

    @cache
    def for_type(dtype: np.dtype[Any] | None) -> Scorer:
        if grid:
            return _sliced(bind(_sweep_rows_on_grid, (swept, grid), _dense(dtype), _OUT), dtype, seconds, layout.width)
        score = _densifying(layout, swept) if dtype is None and layout.dense else _sweeping(layout, swept, dtype)
        return _sliced(score, dtype, seconds, layout.width if layout.dense or dtype is not None else 1)

    return Scorers(for_type, seconds)


def _sliced(score: _Score, dtype: DTypeLike | None, seconds_per_row: float, dense_width: int) -> Scorer:
    seconds = _SECONDS_PER_SPARSE_SLICE if dtype is None else _SECONDS_PER_SLICE
    rows = max(_FEWEST_SLICE_ROWS, int(seconds / seconds_per_row))
    return Scorer(score, min(rows, 1 + _ELEMENTS_PER_SLICE // dense_width))


def _sweeping(layout: Layout, swept: _Swept, dtype: DTypeLike | None) -> _Score:
    """`dtype` is that of dense rows, and None for sparse ones, which vectors in the dense layout do not take."""
    if layout.dense:
        return bind(_sweep_dense_rows, (swept, layout.centre), _dense(dtype), _OUT)
    score = bind(_sweep_sparse_rows, (swept, layout.head), *_CSR, _OUT)
    return _taking_csr(score) if dtype is None else bind(_score_non_zeros, (score,), _dense(dtype), _OUT)


def _densifying(layout: Layout, swept: _Swept) -> _Score:
    """For sparse rows, and vectors in the dense layout."""
    score = _sweeping(layout, swept, np.float64)

    def score_matrix(matrix: Matrix, out: Doubles) -> float:
        if matrix.shape[1] == layout.width:
            return score(np.ascontiguousarray(matrix.toarray(), np.float64), out)
        every, out[:] = np.arange(len(out)), swept.intercepts
        rows = layout.rows(matrix, every, swept.panels.offsets.dtype)
        sink = Sums(out, swept.weights)
        sweep_claimed_rows(swept.form, rows, every, swept.panels, sink, swept.plan, np.zeros(1, np.int64))
        return float(np.nan_to_num(np.abs(out).max(initial=0), nan=math.inf, posinf=math.inf))

    return score_matrix


def _dense(dtype: DTypeLike | None) -> Floats:
    return read_only(np.empty((0, 0), dtype))


def _taking_csr(score: Callable[[Indexes, Indexes, Doubles, Doubles], float]) -> _Score:
    def score_matrix(matrix: Matrix, out: Doubles) -> float:
        starts, columns = np.ascontiguousarray(matrix.indptr, np.int64), np.ascontiguousarray(matrix.indices, np.int64)
        return score(starts, columns, np.ascontiguousarray(matrix.data, np.float64), out)

    return score_matrix


@helper
def _begin(intercepts: Doubles, out: Doubles, every: Indexes) -> None:
    for row in range(len(out)):
        every[row] = row
        for output in range(len(intercepts)):
            out[row, output] = intercepts[output]


@helper
def _peak(out: Doubles) -> float:
    """The largest magnitude, with NaN as infinity."""
    bits, largest = out.reshape(out.size).view(np.int64), 0
    for place in range(len(bits)):  # Without their signs, floats are ordered as their bits are, and NaN is last.
        largest = max(largest, bits[place] & 0x7FFFFFFFFFFFFFFF)
    return float(np.int64(min(largest, 0x7FF0000000000000)).view(np.float64))


@helper
def _add_column(values: Doubles, out: Doubles, output: int) -> None:
    for row in range(len(out)):
        out[row, output] += values[row]


@compiled
def _project_dense_rows(bound: Any, matrix: Floats, out: Doubles) -> float:
    weights, intercepts, origin = constants(bound)
    every, products = np.empty(len(out), np.int64), np.empty(len(out))
    _begin(intercepts, out, every)
    for output in range(len(weights)):
        matvec_dense(matrix, origin, every, weights[output], products)
        _add_column(products, out, output)
    return _peak(out)


@compiled
def _project_sparse_rows(bound: Any, starts: Indexes, columns: Indexes, values: Doubles, out: Doubles) -> float:
    weights, intercepts = constants(bound)
    every, products = np.empty(len(out), np.int64), np.empty(len(out))
    _begin(intercepts, out, every)
    for output in range(len(weights)):
        matvec_sparse(Csr(starts, columns, values), every, weights[output], products)
        _add_column(products, out, output)
    return _peak(out)


@compiled
def _sweep_dense_rows(bound: Any, matrix: Floats, out: Doubles) -> float:
    (form, panels, weights, plan, intercepts), centre = constants(bound)
    every, dtype = np.empty(len(out), np.int64), panels.offsets.dtype
    _begin(intercepts, out, every)
    rows = DenseRows(np.empty(len(out), dtype), len(centre), np.empty(matrix.shape, dtype))
    subtract_centre(matrix, every, centre, form, rows.offsets, rows.values)
    sweep_claimed_rows(form, rows, every, panels, Sums(out, weights), plan, np.zeros(1, np.int64))
    return _peak(out)


@compiled
def _sweep_rows_on_grid(bound: Any, matrix: Floats, out: Doubles) -> float:
    (form, panels, weights, plan, intercepts), grid = constants(bound)
    every, width = np.empty(len(out), np.int64), (len(grid.origin) + 1) // 2
    _begin(intercepts, out, every)
    rows = DenseRows(np.empty(len(out), np.float32), width, np.empty((len(out), width), panels.values.dtype))
    round_to_grid(matrix, every, grid, rows.offsets, rows.values)
    sweep_claimed_rows(form, rows, every, panels, Sums(out, weights), plan, np.zeros(1, np.int64))
    for row in range(len(out)):
        out[row, 0] += 0 * rows.offsets[row]
    return _peak(out)


@compiled
def _sweep_sparse_rows(bound: Any, starts: Indexes, columns: Indexes, values: Doubles, out: Doubles) -> float:
    (form, panels, weights, plan, intercepts), places = constants(bound)
    every, dtype, room = np.empty(len(out), np.int64), panels.offsets.dtype, len(values)
    _begin(intercepts, out, every)
    head = Csr(np.zeros(len(starts), np.int64), np.empty(room, np.int64), np.empty(room, dtype))
    tail = Csr(np.zeros(len(starts), np.int64), np.empty(room, np.int64), np.empty(room, dtype))
    rows = SparseRows(np.empty(len(out), dtype), places[-1], head, tail)
    split_columns(Csr(starts, columns, values), every, places, form, rows)
    sweep_claimed_rows(form, rows, every, panels, Sums(out, weights), plan, np.zeros(1, np.int64))
    return _peak(out)


@compiled
def _score_non_zeros(bound: Any, matrix: Floats, out: Doubles) -> Any:
    """Pages that are never written take no memory, so room for every element costs less than counting them would."""
    starts, columns, values = np.zeros(len(out) + 1, np.int64), np.empty(matrix.size, np.int64), np.empty(matrix.size)
    collect_non_zeros(matrix, Csr(starts, columns, values))
    return call(constants(bound)[0], (starts, columns[: starts[-1]], values[: starts[-1]], out))
