"""Rows that stay on the GPU, and one tile of their kernel matrix at a time.

Every pass over a tile goes through the GPU's memory, so the kernel's whole argument is one matrix product:

    t = [x, offset(x), 1] · [scale v, 1, offset(v)]

The Manhattan distance has no such form, and nor has a distance whose norms would cancel. Those sum differences.
"""

import math
from itertools import product

import numpy as np

from widemargin.kernels.cpu.layout import Layout
from widemargin.kernels.functions import array_function
from widemargin.kernels.gpu.device import DeviceArray, Gpu
from widemargin.kernels.matrix import Doubles, Floats, Indexes, Matrix, take_rows, to_dense
from widemargin.kernels.operator import Precision
from widemargin.runtime.threads import raise_if_cancelled, slices

_BYTES_PER_VALUE = 24  # Its argument, itself, and itself in float64.
_COPIES_OF_A_ROW = 4  # As gathered, rounded, scaled and rearranged.
_LARGEST_UPLOAD = 1 << 22  # In values. A slice is made dense in the host's memory first.


class DeviceRows:
    """matrix[index] less the layout's centre, held once, in float64, and rounded as each tile needs them."""

    def __init__(self, gpu: Gpu, layout: Layout, matrix: Matrix, index: Indexes, threads: int) -> None:
        self._gpu, self._xp, self._width, kernel = gpu, gpu.xp, layout.width, layout.kernel
        self.by_differences = layout.form.by_differences or kernel.is_manhattan
        self.has_weights = kernel.name == "linear"
        self._is_manhattan, form = kernel.is_manhattan, layout.form
        if self.by_differences:
            form = kernel.function.form(kernel)  # The layout's may have been expanded into norms.
        factor, self._function = array_function(form, self._xp)
        self._scale, self._shift = factor * form.scale, factor * form.shift
        offsets = np.zeros(len(index)) if self.by_differences else factor * form.norm_scale * layout.norms
        self._stored = self._uploaded(matrix, index, layout.centre, offsets + self._shift / 2, threads)

    def _uploaded(self, matrix: Matrix, index: Indexes, centre: Doubles, offsets: Doubles, threads: int) -> DeviceArray:
        gpu, xp, width = self._gpu, self._xp, self._width
        with gpu.working():
            stored = xp.ones((len(index), width + 2), dtype=xp.float64, device=gpu.handle)
            stored[:, width] = gpu.upload(offsets)
            origin = gpu.upload(centre if len(centre) else np.zeros(width))
            for some in slices(len(index), min(self._most_rows(0), 1 + _LARGEST_UPLOAD // width)):
                stored[some, :width] = (
                    gpu.upload(to_dense(take_rows(matrix, index[some], matrix.dtype, threads))) - origin
                )
        return stored

    def _most_rows(self, outputs: int) -> int:
        """A tile's rows and its vectors each take up to a quarter of the workspace, and its values the other half."""
        return max(1, self._gpu.workspace // (4 * 8 * (_COPIES_OF_A_ROW * (self._width + 2) + outputs)))

    def tiles(self, rows: int, vectors: int, outputs: int = 0) -> list[tuple[slice, slice]]:
        """The parts of rows × vectors that each fit the workspace: for their values, or for a product with outputs."""
        side, differences = self._most_rows(outputs), 2 * 8 * self._width * self.by_differences
        values = self._gpu.workspace // (2 * (_BYTES_PER_VALUE + differences))
        if outputs and self.has_weights:
            values = side**2
        across = max(1, min(vectors, side, max(math.isqrt(values), values // max(1, rows))))
        return list(product(slices(rows, max(1, min(side, values // across))), slices(vectors, across)))

    def values(self, rows: Indexes, vectors: Indexes, precision: Precision) -> Floats:
        """K[rows, vectors], for one tile."""
        raise_if_cancelled()
        with self._gpu.working():
            return self._gpu.download(self._values(rows, vectors, precision))

    def sums(self, rows: Indexes, vectors: Indexes, coefficients: Doubles, precision: Precision) -> Doubles:
        """K[rows, vectors] · coefficients, for one tile. A linear kernel's go through its weights, in float64."""
        gpu, xp = self._gpu, self._xp
        raise_if_cancelled()
        with gpu.working():
            if self.has_weights:
                weights = xp.matmul(self._as_vectors(self._taken(vectors)).T, gpu.upload(coefficients))
                return gpu.download(xp.matmul(self._taken(rows), weights))
            values = xp.astype(self._values(rows, vectors, precision), xp.float64, copy=False)
            return gpu.download(xp.matmul(values, gpu.upload(coefficients)))

    def diagonal(self, rows: Indexes) -> Doubles:
        def part(some: slice) -> Doubles:
            with self._gpu.working():
                x = self._taken(rows[some])
                t = 2 * x[:, self._width] if self.by_differences else self._xp.sum(x * self._as_vectors(x), axis=1)
                return self._gpu.download(self._function(t))

        return np.concatenate([part(some) for some in slices(len(rows), self._most_rows(0))])

    def _values(self, rows: Indexes, vectors: Indexes, precision: Precision) -> DeviceArray:
        xp, x, v = self._xp, self._taken(rows, precision), self._taken(vectors, precision)
        if not self.by_differences:
            return self._function(xp.matmul(x, self._as_vectors(v).T))
        # With the features first, neighbouring threads of the sum read neighbouring memory.
        differences = x.T[: self._width, :, None] - v.T[: self._width, None, :]
        distances = xp.sum(xp.abs(differences) if self._is_manhattan else xp.square(differences), axis=0)
        return self._function(self._scale * distances + self._shift)

    def _taken(self, rows: Indexes, precision: Precision = Precision.DOUBLE) -> DeviceArray:
        taken = self._xp.take(self._stored, self._gpu.upload(rows), axis=0)
        return taken if precision is Precision.DOUBLE else self._xp.astype(taken, self._xp.float32)

    def _as_vectors(self, rows: DeviceArray) -> DeviceArray:
        return self._xp.concat([self._scale * rows[:, :-2], rows[:, -1:], rows[:, -2:-1]], axis=1)
