"""A fit as the smallest `Expansion` that keeps their scores to within the tolerance."""

from dataclasses import replace
from functools import cache

import numpy as np
from scipy.sparse import csr_array, eye_array

from widemargin.formulations.batches import Terms
from widemargin.formulations.canonical import Examples
from widemargin.kernels.expansion import Expansion
from widemargin.kernels.functions import Kernel
from widemargin.kernels.matrix import Doubles, Indexes, Matrix, as_matrix, in_fastest_layout, is_dense, stored_bytes
from widemargin.kernels.rounding import sizes, value_rounding
from widemargin.kernels.space import Space

_EXACT_VECTORS, _EXACT_BYTES = 256, 1 << 17  # A model this small gains nothing from float32.
_PROBE_ROWS, _EXTREME_ROWS = 72, 12
_SAFETY = 4


def shared_coefficients(examples: Examples, terms: Terms, output_count: int) -> tuple[Indexes, Matrix]:
    """The support vectors' rows in `examples.matrix`, each once, and the outputs × vectors coefficients."""
    used = np.flatnonzero(np.bincount(examples.row[terms.examples]))
    if output_count > 1:  # Vectors of one class feed the same outputs, and the tile is fastest if those are neighbours.
        used = used[np.argsort(examples.target[examples.row.searchsorted(used)], kind="stable")]
    column = np.empty(len(examples.index), np.int64)
    column[used] = np.arange(len(used))
    columns, shape = column[examples.row[terms.examples]], (output_count, len(used))
    if output_count == 1:  # SciPy takes this form several times faster.
        coefficients = csr_array((terms.coefficients.copy(), columns, np.array([0, len(columns)])), shape)
        coefficients.sum_duplicates()
    else:
        coefficients = csr_array((terms.coefficients, (terms.outputs, columns)), shape)
    if not coefficients.data.all():  # A row with both labels can cancel itself out.
        coefficients.eliminate_zeros()
        kept = np.flatnonzero(np.bincount(coefficients.indices))
        used, coefficients = used[kept], coefficients[:, kept]
    return examples.index[used], coefficients


def smallest_expansion(exact: Expansion, centre: Doubles, tolerance: float, threads: int) -> Expansion:
    """`centre` is where a linear kernel's rows were centred in training."""
    if exact.kernel.name == "linear":
        exact, is_weights = _linear_form(exact, centre, tolerance)
        if is_weights:
            return exact
    count = exact.vectors.shape[0]
    if count <= _EXACT_VECTORS and min(stored_bytes(exact.vectors)) <= _EXACT_BYTES:
        return exact
    with np.errstate(over="ignore"):
        rounded = as_matrix(exact.vectors.astype(np.float32, copy=False))
    if not np.isfinite(rounded if is_dense(rounded) else rounded.data).all():
        return exact

    shifts = np.zeros(count) if exact.vectors.dtype == np.float32 else np.sqrt(_squared_norms(exact.vectors - rounded))
    if exact.kernel.name == "poly" and shifts.any():  # Its errors grow as a power of the row, without bound.
        return exact

    # One vector's own error can be bounded. The errors of all together are measured, at typical and extreme vectors.
    space = Space(exact.kernel, in_fastest_layout(exact.vectors), np.arange(count))
    largest, size = np.zeros(count), sizes(space)
    np.maximum.at(largest, exact.coefficients.indices, np.abs(exact.coefficients.data))
    if exact.kernel.name == "rbf" and _SAFETY * (largest * shifts).max() * exact.kernel.gamma**0.5 > tolerance:
        return exact
    risks = largest * value_rounding(space, size, np.float32)
    extreme = np.concatenate([np.argsort(values)[-_EXTREME_ROWS:] for values in (size, risks)])
    probe = exact.vectors[np.concatenate([np.arange(0, count, 1 + count // _PROBE_ROWS), extreme])]
    expected = cache(lambda: exact.scores(probe, threads))
    # Only RBF values stay bounded, and so keep their absolute error, for rows unlike the probe.
    for single_precision in (True, False) if exact.kernel.name == "rbf" and risks.max() <= tolerance else (False,):
        candidate = replace(exact, vectors=rounded, single_precision=single_precision)
        is_exact = not single_precision and not shifts.any()
        if is_exact or _SAFETY * np.abs(candidate.scores(probe, threads) - expected()).max() <= tolerance:
            return candidate
    return exact


def _squared_norms(matrix: Matrix) -> Doubles:
    norms: Doubles = np.einsum("ij,ij->i", matrix, matrix) if is_dense(matrix) else matrix.power(2).sum(axis=1)
    return norms


def weights_expansion(weights: Matrix, intercepts: Doubles) -> Expansion:
    """f(x) = weights · x + intercepts, for outputs × features weights."""
    return Expansion(Kernel("linear"), as_matrix(weights), eye_array(len(intercepts), format="csr"), intercepts)


def _linear_form(exact: Expansion, centre: Doubles, tolerance: float) -> tuple[Expansion, bool]:
    """The uncentred model, as weights if they take less room than the vectors, and whether it is as weights."""
    vectors, coefficients, intercepts = exact.vectors, exact.coefficients, exact.intercepts
    if is_dense(vectors):
        centred = vectors - centre
        intercepts = intercepts - coefficients @ (centred * centre).sum(axis=1)
        cancellation = np.finfo(np.float64).eps * np.abs(coefficients.data).sum() * np.square(centre).sum()
        if len(intercepts) <= len(vectors) or _SAFETY * cancellation > tolerance:
            return weights_expansion(coefficients @ centred, intercepts), True
    else:
        terms = coefficients.astype(bool) @ np.diff(vectors.indptr).astype(np.int64)
        if np.minimum(terms, exact.width).sum() <= vectors.nnz + coefficients.nnz:
            return weights_expansion(exact.linear_weights(), intercepts), True
    return replace(exact, intercepts=intercepts), False
