"""A model's sums for a few rows, in one compiled call."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from widemargin.kernels.compiler import compiled
from widemargin.kernels.functions import Form
from widemargin.kernels.matrix import Doubles, Floats
from widemargin.kernels.panels import DensePanels, Weights
from widemargin.kernels.rows import DenseRows, subtract_centre
from widemargin.kernels.sweep import Plan, Sums, sweep_claimed_rows


def dense_scorer(
    form: Form, centre: Doubles, panels: DensePanels, weights: Weights, plan: Plan, intercepts: Doubles
) -> Callable[[Floats], Doubles]:
    """A function from dense rows to their sums plus the intercepts, on one thread.

    It is one compiled call on plain tuples. For a single row, the time goes on passing arguments, not on arithmetic.
    """
    return partial(_score_dense_rows, (tuple(form), tuple(plan), centre, *panels, *weights, intercepts))


@compiled
def _score_dense_rows(model: Any, matrix: Floats) -> Doubles:
    form_fields, plan_fields, centre, vector_offsets, vectors, starts, outputs, weights, intercepts = model
    form, index, out = Form(*form_fields), np.empty(len(matrix), np.int64), np.empty((len(matrix), len(intercepts)))
    for row in range(len(matrix)):
        index[row] = row
        for output in range(len(intercepts)):
            out[row, output] = intercepts[output]
    rows = DenseRows(np.empty(len(matrix), vectors.dtype), len(centre), np.empty(matrix.shape, vectors.dtype))
    subtract_centre(matrix, index, centre, 0.0 if form.by_differences else form.norm_scale, rows.offsets, rows.values)
    panels, sink = DensePanels(vector_offsets, vectors), Sums(out, Weights(starts, outputs, weights))
    sweep_claimed_rows(form, rows, index, panels, sink, Plan(*plan_fields), np.zeros(1, np.int64))
    return out
