"""Whether a model may be stored, and predict, in float32."""

from dataclasses import replace

import numpy as np

from widemargin.kernels.compiler import compiled_sums
from widemargin.kernels.expansion import Expansion
from widemargin.kernels.matrix import Doubles, Floats, Indexes, Matrix, as_matrix, is_dense, read_only, stored_bytes
from widemargin.kernels.panels import pack
from widemargin.kernels.rounding import sizes, value_rounding
from widemargin.kernels.space import Space
from widemargin.kernels.sweep import Block, sweep
from widemargin.kernels.threads import parallel_map

_EXACT_VECTORS, _EXACT_BYTES = 256, 1 << 17  # A model this small gains nothing from float32.
_PROBE_ROWS, _EXTREME_ROWS = 72, 12
_SAFETY = 4
_STREAMED_ROWS = 240


def in_least_precision(exact: Expansion, tolerance: float, threads: int) -> Expansion:
    """The same expansion in as much float32 as keeps its scores within the tolerance."""
    count = exact.vectors.shape[0]
    if count <= _EXACT_VECTORS and min(stored_bytes(exact.vectors)) <= _EXACT_BYTES:
        return exact
    rounded, shifts = _rounded(exact.vectors)
    is_rbf, is_lossless = exact.kernel.name == "rbf", not shifts.any()
    # A polynomial's errors grow as a power of the row. Only RBF values stay bounded, and so keep their absolute error.
    if not np.isfinite(shifts).all() or (exact.kernel.name == "poly" and not is_lossless):
        return exact
    candidate = replace(exact, vectors=rounded, single_precision=is_rbf)
    if is_lossless and not is_rbf:
        return candidate

    # One vector's own error can be bounded. The errors of all together are measured, at typical and extreme vectors.
    largest, size = np.zeros(count), sizes(candidate.space)
    np.maximum.at(largest, exact.coefficients.indices, np.abs(exact.coefficients.data))
    if is_rbf and _SAFETY * (largest * shifts).max() * exact.kernel.gamma**0.5 > tolerance:
        return exact
    risks = largest * value_rounding(candidate.space, size, np.float32)
    extreme = np.concatenate([np.argsort(values)[-_EXTREME_ROWS:] for values in (size, risks)])
    probe = np.concatenate([np.arange(0, count, 1 + count // _PROBE_ROWS), extreme])
    expected = _exact_scores(exact, candidate.space, probe, threads)

    def is_close(expansion: Expansion) -> bool:
        return bool(_SAFETY * np.abs(expansion.scores(exact.vectors[probe], threads) - expected).max() <= tolerance)

    if is_rbf:
        if risks.max() <= tolerance and is_close(candidate):
            return candidate
        candidate = replace(candidate, single_precision=False)
    return candidate if is_lossless or is_close(candidate) else exact


def _rounded(vectors: Matrix) -> tuple[Matrix, Doubles]:
    """The vectors in float32, and how far each has moved."""
    if vectors.dtype == np.float32:
        return vectors, np.zeros(vectors.shape[0])
    if is_dense(vectors):
        rounded, shifts = np.empty(vectors.shape, np.float32), np.empty(len(vectors))
        _round_rows(read_only(vectors), rounded, shifts)
        return rounded, shifts
    with np.errstate(over="ignore"):
        rounded = as_matrix(vectors.astype(np.float32))
        return rounded, np.sqrt((vectors - rounded).power(2).sum(axis=1))


@compiled_sums
def _round_rows(vectors: Doubles, rounded: Floats, shifts: Doubles) -> None:
    for row in range(len(vectors)):
        total = 0.0
        for column in range(vectors.shape[1]):
            rounded[row, column] = vectors[row, column]
            total += (vectors[row, column] - rounded[row, column]) ** 2
        shifts[row] = np.sqrt(total)


def _exact_scores(exact: Expansion, space: Space, probe: Indexes, threads: int) -> Doubles:
    """The scores of vectors[probe] in float64. The few probes are packed, and the many vectors streamed past them."""
    panels = pack(space.form, space.rows(exact.vectors, probe, np.float64), np.arange(len(probe)))
    count, step = exact.vectors.shape[0], _STREAMED_ROWS if space.dense else exact.vectors.shape[0]
    values = np.empty((count, len(panels.offsets)))

    def fill(start: int) -> None:
        some = np.arange(start, min(start + step, count))
        block = Block(values[start : start + step])
        sweep(space.form, space.rows(exact.vectors, some, np.float64), some - start, panels, block, threads)

    parallel_map(fill, range(0, count, step), threads if count * space.terms > _STREAMED_ROWS**2 else 1)
    scores: Doubles = (exact.coefficients @ values)[:, : len(probe)].T + exact.intercepts
    return scores
