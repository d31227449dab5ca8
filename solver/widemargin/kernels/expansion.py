"""f(x) = Σ coefficient · k(vector, x) + intercept, for one or more outputs that share their vectors."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from widemargin.kernels.functions import Kernel
from widemargin.kernels.linear import project
from widemargin.kernels.matrix import Doubles, Matrix, in_fastest_layout, is_dense, to_dense
from widemargin.kernels.panels import Panels, Weights, pack, sparse_weights
from widemargin.kernels.space import Space
from widemargin.kernels.sweep import Sums, sweep, work_per_row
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
        work = work_per_row(space.form, rows, panels) + 3 * (len(weights.outputs) + len(self.intercepts))
        return _Packed(space, panels, weights, _SECONDS_PER_WORK * work)

    @cached_property
    def _explicit_weights(self) -> Doubles | None:
        outputs = len(self.intercepts)
        small = outputs <= _MOST_EXPLICIT_OUTPUTS and outputs * self.width <= _MOST_EXPLICIT_WEIGHTS
        return to_dense(self.linear_weights()) if self.kernel.name == "linear" and small else None

    @property
    def width(self) -> int:
        return int(self.vectors.shape[1])

    def linear_weights(self) -> Matrix:
        """Σ coefficient · vector for each output. With the linear kernel, f(x) = weights · x + intercept."""
        return self.coefficients @ self.vectors

    @cached_property
    def seconds_per_row(self) -> float:
        """A rough estimate of one core's time for one row."""
        if self._explicit_weights is None:
            return self._packed.seconds_per_row
        return _SECONDS_PER_WORK * len(self.intercepts) * (8 + min(self.width, 1000))

    def scores(self, matrix: Matrix, threads: int = 1) -> Doubles:
        """f for each row, as rows × outputs. A sparse matrix may be wider than the vectors, which are zero there."""
        row_count, width = matrix.shape
        if width != self.width and (width < self.width or is_dense(matrix)):
            raise ValueError(f"rows have {width} features, but the vectors have {self.width}")
        out = np.empty((row_count, len(self.intercepts)))
        out[:] = self.intercepts
        step = max(_FEWEST_SLICE_ROWS, int(_SECONDS_PER_SLICE / self.seconds_per_row))
        if is_dense(matrix) or (self._explicit_weights is None and self._packed.space.dense):
            step = min(step, 1 + _ELEMENTS_PER_SLICE // self.width)

        def add_slice(start: int) -> None:
            self._add_scores(matrix[start : start + step], out[start : start + step], threads)

        if step >= row_count:
            self._add_scores(matrix, out, threads)
        else:
            parallel_map(add_slice, range(0, row_count, step), threads)
        return out

    def _add_scores(self, matrix: Matrix, out: Doubles, threads: int) -> None:
        every = np.arange(len(out))
        if self._explicit_weights is not None:
            origin = np.zeros(self.width if is_dense(matrix) else 0)
            for output, explicit in enumerate(self._explicit_weights):
                out[:, output] += project(matrix, origin, every, explicit)
            return
        space, panels, weights, _ = self._packed
        sweep(space.form, space.rows(matrix, every, panels.offsets.dtype), every, panels, Sums(out, weights), threads)
