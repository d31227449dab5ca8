"""f(x) = Σ coefficient · k(vector, x) + intercept, for one or more outputs that share their vectors."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from widemargin.kernels.functions import Kernel
from widemargin.kernels.linear import project
from widemargin.kernels.matrix import Doubles, Matrix, in_fastest_layout, is_dense, read_only, to_dense
from widemargin.kernels.panels import DensePanels, Panels, Weights, pack, sparse_weights
from widemargin.kernels.scorer import dense_scorer
from widemargin.kernels.space import Space
from widemargin.kernels.sweep import Sums, plan_for, sweep
from widemargin.kernels.threads import parallel_map

_SECONDS_PER_WORK = 0.6e-9
_SECONDS_PER_SLICE = 1e-3
_ELEMENTS_PER_SLICE = 1 << 21
_FEWEST_SLICE_ROWS = 48
_MOST_EXPLICIT_OUTPUTS = 4  # With more, filling the SIMD lanes with outputs is faster.
_MOST_EXPLICIT_WEIGHTS = 1 << 24


class _Packed(NamedTuple):
    space: Space
    panels: Panels
    weights: Weights
    seconds_per_row: float
    score_dense: Callable[[Matrix], Doubles] | None


@dataclass(frozen=True, eq=False)
class Expansion:
    kernel: Kernel
    vectors: Matrix
    coefficients: Matrix
    """A float64 `csr_array` of outputs × vectors."""
    intercepts: Doubles
    single_precision: bool = False
    """Whether float32 kernel values are accurate enough. Sums are float64 either way."""

    def __getstate__(self) -> dict[str, Any]:
        """The packed form belongs to one processor, so it is not pickled."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def _packed(self) -> _Packed:
        vectors, every = in_fastest_layout(self.vectors), np.arange(self.vectors.shape[0])
        space = Space(self.kernel, vectors, every)
        single = self.single_precision and not space.form.by_differences
        rows = space.rows(vectors, every, np.float32 if single else np.float64)
        panels = pack(space.form, rows, every)
        weights = sparse_weights(self.coefficients, panels)
        plan = plan_for(space.form, rows, panels, len(self.intercepts))
        seconds_per_row = _SECONDS_PER_WORK * (plan.work + 3 * (len(weights.outputs) + len(self.intercepts)))
        if not isinstance(panels, DensePanels):
            return _Packed(space, panels, weights, seconds_per_row, None)
        score_dense = dense_scorer(space.form, space.centre, panels, weights, plan, np.array(self.intercepts))
        return _Packed(space, panels, weights, seconds_per_row, score_dense)

    @cached_property
    def _explicit_weights(self) -> Doubles | None:
        outputs = len(self.intercepts)
        small = outputs <= _MOST_EXPLICIT_OUTPUTS and outputs * self.width <= _MOST_EXPLICIT_WEIGHTS
        return to_dense(self.linear_weights()) if self.kernel.name == "linear" and small else None

    @property
    def space(self) -> Space:
        return self._packed.space

    @cached_property
    def width(self) -> int:
        return int(self.vectors.shape[1])

    def linear_weights(self) -> Matrix:
        """Σ coefficient · vector for each output. With the linear kernel, f(x) = weights · x + intercept."""
        vectors = self.vectors
        if is_dense(vectors) or self.width <= 16 * vectors.nnz:
            return self.coefficients @ vectors
        used, columns = np.unique(vectors.indices, return_inverse=True)  # SciPy's product allocates by width.
        narrow = self.coefficients @ csr_array((vectors.data, columns, vectors.indptr), (vectors.shape[0], len(used)))
        return csr_array((narrow.data, used[narrow.indices], narrow.indptr), (narrow.shape[0], self.width))

    @cached_property
    def seconds_per_row(self) -> float:
        """A rough estimate of one core's time for one row."""
        if self._explicit_weights is None:
            return self._packed.seconds_per_row
        return _SECONDS_PER_WORK * len(self.intercepts) * (8 + min(self.width, 1000))

    @cached_property
    def _slice_rows(self) -> tuple[int, int]:
        """How many sparse rows, and how many dense ones, make one thread's job."""
        by_time = max(_FEWEST_SLICE_ROWS, int(_SECONDS_PER_SLICE / self.seconds_per_row))
        by_memory = min(by_time, 1 + _ELEMENTS_PER_SLICE // self.width)
        return (by_memory if self._explicit_weights is None and self._packed.space.dense else by_time), by_memory

    def scores(self, matrix: Matrix, threads: int = 1) -> Doubles:
        """f for each row, as rows × outputs. A sparse matrix may be wider than the vectors, which are zero there."""
        (row_count, width), dense = matrix.shape, is_dense(matrix)
        if width != self.width and (width < self.width or dense):
            raise ValueError(f"rows have {width} features, but the vectors have {self.width}")
        step = self._slice_rows[dense]
        if row_count <= step:
            return self._score_slice(matrix, dense)
        out = np.empty((row_count, len(self.intercepts)))

        def fill(start: int) -> None:
            out[start : start + step] = self._score_slice(matrix[start : start + step], dense)

        parallel_map(fill, range(0, row_count, step), threads)
        return out

    def _score_slice(self, matrix: Matrix, dense: bool) -> Doubles:
        explicit_weights = self._explicit_weights
        if explicit_weights is None and dense and (score_dense := self._packed.score_dense):
            return score_dense(read_only(matrix))
        every, out = np.arange(matrix.shape[0]), np.empty((matrix.shape[0], len(self.intercepts)))
        out[:] = self.intercepts
        if explicit_weights is None:
            space, panels, weights, *_ = self._packed
            sweep(space.form, space.rows(matrix, every, panels.offsets.dtype), every, panels, Sums(out, weights), 1)
        else:
            origin = np.zeros(self.width if dense else 0)
            for output, explicit in enumerate(explicit_weights):
                out[:, output] += project(matrix, origin, every, explicit)
        return out
