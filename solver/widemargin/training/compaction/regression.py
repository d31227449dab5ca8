"""The least-squares fit of a lesson by given vectors, and how its error changes as they move.

With K the rows' kernel values, a fit minimises Σ weight ‖target − Kc − b‖² + ridge ‖c‖² over c and b.
"""

from functools import reduce
from operator import iadd
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace as changed
from scipy.linalg import cho_factor, cho_solve
from scipy.sparse import csr_array

from widemargin.kernels.functions import Form, Kernel, form_of
from widemargin.kernels.gram import gram_of
from widemargin.kernels.matrix import Doubles, Floats, Indexes, Matrix
from widemargin.kernels.panels import pack, sparse_weights
from widemargin.kernels.rows import DenseRows, Rows
from widemargin.kernels.sweep import Block, Sums, sweep
from widemargin.kernels.threads import parallel_map
from widemargin.training.compaction.lessons import Lesson

_RIDGE = 1e-7
"""Relative to the mean squared kernel value. It keeps coefficients from growing until they cancel in float32."""
_CHUNK_ROWS = 1024
_PARTIAL_SUM_ELEMENTS = 1 << 23


class Moments(NamedTuple):
    """Weighted sums over a lesson's rows, of kernel values and targets that are centred to remove the intercept."""

    gram: Doubles
    """KᵀWK, with the ridge on its diagonal."""
    cross: Doubles
    """KᵀW targets."""
    mean_values: Doubles
    mean_targets: Doubles
    variance: float


class Fit(NamedTuple):
    coefficients: Doubles
    """Vectors × outputs."""
    intercepts: Doubles
    error: float
    influence: Doubles
    """For each vector, the weighted sum of its squared terms."""


class Bench:
    """The rows of a course, prepared for the tile."""

    def __init__(self, kernel: Kernel, intercepts: Doubles, features: Matrix, threads: int) -> None:
        every = np.arange(features.shape[0])
        gram = gram_of(kernel, features, every, threads)
        self.kernel, self.space, self.threads = kernel, gram.space, threads
        self.dtype = np.float32 if gram.single_precision else np.float64
        self.intercepts = intercepts if kernel.name == "rbf" else None
        """Far from every vector an RBF model answers with its intercepts alone, so those are not refitted."""
        self.rows = self.prepared(features)
        self.centred = self.rows.values if isinstance(self.rows, DenseRows) else features.astype(self.dtype)

    def prepared(self, matrix: Matrix) -> Rows:
        return self.space.rows(matrix, np.arange(matrix.shape[0]), self.dtype)

    def blocks(self, form: Form, chunks: list[Indexes], vectors: Rows, members: Indexes) -> list[Floats]:
        """For each chunk of rows, its kernel values at vectors[members]."""
        panels = pack(form, vectors, members)

        def block(rows: Indexes) -> Floats:
            out = np.empty((len(rows), len(panels.offsets)), self.dtype)
            sweep(form, self.rows, rows, panels, Block(out), 1)
            return out[:, : len(members)]

        return parallel_map(block, chunks, self.threads)

    def outputs(self, rows: Indexes, vectors: Rows, members: Indexes, fit: Fit) -> Doubles:
        out, panels = np.tile(fit.intercepts, (len(rows), 1)), pack(self.space.form, vectors, members)
        sums = Sums(out, sparse_weights(csr_array(fit.coefficients.T), panels))
        sweep(self.space.form, self.rows, rows, panels, sums, self.threads)
        return out


class Design:
    """A lesson's kernel values at vectors[members], in chunks of rows that threads can share."""

    def __init__(self, bench: Bench, lesson: Lesson, vectors: Rows, members: Indexes) -> None:
        self.bench, self.lesson, self.vectors, self.members = bench, lesson, vectors, members
        self._spans = [slice(start, start + _CHUNK_ROWS) for start in range(0, len(lesson.rows), _CHUNK_ROWS)]
        self._blocks = self._values(bench.space.form)

    def _values(self, form: Form) -> list[Floats]:
        return self.bench.blocks(form, [self.lesson.rows[span] for span in self._spans], self.vectors, self.members)

    def moments(self) -> Moments:
        weight, count = self.lesson.weight, len(self.members)
        total = weight.sum()
        fixed = self.bench.intercepts
        mean_targets = weight @ self.lesson.targets / total if fixed is None else fixed[self.lesson.outputs]

        def products(chunk: int) -> Doubles:
            span, root = self._spans[chunk], np.sqrt(weight[self._spans[chunk], None])
            columns = np.empty((len(root), count + 1 + len(mean_targets)))
            np.multiply(self._blocks[chunk], root, out=columns[:, :count])
            columns[:, count : count + 1], columns[:, count + 1 :] = (
                root,
                (self.lesson.targets[span] - mean_targets) * root,
            )
            return columns.T @ columns

        def partial_sum(first: int) -> Doubles:
            return reduce(iadd, map(products, range(first, len(self._spans), sum_count)))

        sum_count = min(len(self._spans), 1 + _PARTIAL_SUM_ELEMENTS // (1 + count) ** 2)
        sums: Doubles = reduce(iadd, parallel_map(partial_sum, range(sum_count), self.bench.threads))
        gram, mean_values = sums[:count, :count], sums[:count, count] / total if fixed is None else np.zeros(count)
        ridge = _RIDGE * gram.trace() / max(1, count) + 1e-200
        gram = gram - np.outer(total * mean_values, mean_values)
        gram.flat[:: count + 1] += ridge
        variance = float(sums.diagonal()[count + 1 :].sum())
        return Moments(gram, sums[:count, count + 1 :], mean_values, mean_targets, variance)

    def fit(self) -> Fit:
        moments = self.moments()
        coefficients = cho_solve(cho_factor(moments.gram, check_finite=False), moments.cross, check_finite=False)
        error = moments.variance - float((coefficients * moments.cross).sum())
        influence = np.square(coefficients).sum(axis=1) * moments.gram.diagonal()
        return Fit(coefficients, moments.mean_targets - moments.mean_values @ coefficients, error, influence)

    def gradient(self, fit: Fit, positions: Doubles) -> Doubles:
        """∂ error / ∂ positions. The coefficients are optimal, so their own change adds nothing (Golub and Pereyra).

        RBF: ∂k/∂v = 2γ k (x − v).  Polynomial: γ degree (γ x·v + coef0)^(degree − 1) x.  Sigmoid: γ (1 − k²) x.
        """
        bench, kernel, lesson = self.bench, self.bench.kernel, self.lesson
        slopes, factor = self._blocks, 2 * kernel.gamma
        if kernel.name == "poly":
            slopes = self._values(form_of(changed(kernel, degree=max(0, kernel.degree - 1))))
            factor = kernel.gamma * kernel.degree
        elif kernel.name == "sigmoid":
            slopes, factor = [1 - block * block for block in self._blocks], kernel.gamma
        coefficients: Floats = fit.coefficients.astype(bench.dtype)

        def pull(chunk: int) -> Doubles:
            span = self._spans[chunk]
            residuals = self._blocks[chunk] @ coefficients + fit.intercepts - lesson.targets[span]
            residuals = (residuals * lesson.weight[span, None]).astype(bench.dtype)
            forces = residuals * coefficients.T if len(fit.intercepts) == 1 else residuals @ coefficients.T
            forces *= slopes[chunk]
            towards_rows: Doubles = forces.T @ bench.centred[lesson.rows[span]]
            return towards_rows - forces.sum(axis=0)[:, None] * offsets if kernel.name == "rbf" else towards_rows

        offsets = positions - bench.space.centre if bench.space.dense else positions
        pulls = parallel_map(pull, range(len(self._spans)), bench.threads)
        return 2 * factor * sum(pulls, np.zeros_like(positions))
