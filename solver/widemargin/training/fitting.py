"""Fitting a model's `Inputs` to training rows."""

import msgspec
import numpy as np

from widemargin.kernels.matrix import Doubles, Matrix, suits_sparse
from widemargin.model.inputs import Inputs
from widemargin.model.schema import Column, Schema
from widemargin.training.scaling import (
    Scale,
    Spread,
    distribution,
    median,
    resolved,
    shift_and_scale,
    sparse_spread,
    spread,
)

_MOST_CELLS_MADE_DENSE = 1 << 25
_WIDEST_RANGES = 1000


def fit_table(schema: Schema, raw: Doubles, weights: Doubles, scale: Scale) -> Inputs:
    """A missing number is filled with its column's median, and the scaling is that of the filled column."""
    columns, fill, spreads, first = list(schema.columns), np.zeros(schema.width), [], np.zeros(1, np.int64)
    for position, values in enumerate(raw.T):
        present = ~np.isnan(values)
        distinct, totals = distribution(values[present], weights[present]) if present.any() else (np.zeros(1),) * 2
        if columns and (words := columns[position].categories):
            columns[position] = Column(columns[position].name, tuple(words[int(place)] for place in distinct))
            distinct, totals = np.array([0.0, 1.0]), np.ones(2)
        elif not present.any():
            totals = np.ones(1)
        else:
            fill[position] = median(distinct, totals)
            if not present.all():
                if np.isin(distinct, (0, 1)).all():  # A tie must not make a 0/1 column fractional.
                    fill[position] = np.floor(fill[position])
                distinct, totals = distribution(np.where(present, values, fill[position]), weights)
        spreads.append(spread(distinct, totals, first))
    every = Spread(*map(np.concatenate, zip(*spreads, strict=True)))
    schema = msgspec.structs.replace(schema, columns=tuple(columns))
    arrays = {"low": every.low, "high": every.high, **({"fill": fill} if columns else {})}
    if (method := resolved(scale, every.low.min(), every.high.max())) != "none":
        shift, factor = shift_and_scale(method, every)
        categorical = [position for position, column in enumerate(columns) if column.categories]
        shift[categorical], factor[categorical] = 0, 1
        arrays |= {"shift": shift, "scale": factor}
    return Inputs(schema, **arrays)


def fit_sparse(schema: Schema, matrix: Matrix, weights: Doubles, scale: Scale) -> Inputs:
    """Time and memory follow the non-zeros. Rows that are mostly filled are dense data, whatever file they came in."""
    (rows, width), values = matrix.shape, matrix.data
    method = resolved(scale, values.min(initial=0), values.max(initial=0))
    if method == "none" or not matrix.nnz:
        if width > _WIDEST_RANGES:
            return Inputs(schema)
        return Inputs(schema, low=matrix.min(axis=0).toarray().ravel(), high=matrix.max(axis=0).toarray().ravel())
    # svm-scale moves every zero, and so does minmax while that is affordable.
    is_small = method == "minmax" and rows * width <= _MOST_CELLS_MADE_DENSE and width <= _WIDEST_RANGES
    if is_small or not suits_sparse(matrix.nnz, rows, width):
        return fit_table(schema, matrix.toarray(), weights, method)
    columns, filled_share, every = sparse_spread(matrix, weights)
    shift, factor = shift_and_scale(method, every, may_shift=filled_share > 0.5)
    changed = (shift != 0) | (factor != 1)
    if not changed.any():
        return Inputs(schema)
    return Inputs(schema, shift[changed], factor[changed], scaled=columns[changed].astype(np.float64))
