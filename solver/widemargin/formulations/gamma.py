"""γ = "scale": one over the number of features times the variance of all the values."""

import numpy as np

from widemargin.errors import InputError
from widemargin.formulations.canonical import Examples
from widemargin.kernels.compiler import compiled_sums
from widemargin.kernels.matrix import Doubles, Floats, Indexes, is_dense, read_only


def scaled_gamma(examples: Examples) -> float:
    matrix, width = examples.matrix, examples.matrix.shape[1]
    share = np.bincount(examples.row, examples.weight / examples.weight.sum()) / width
    if is_dense(matrix):
        first = float(matrix[examples.index[0], 0])  # Measuring from a value in the data makes constant data exact.
        mean = first + _moment(read_only(matrix), examples.index, share, first, False)
        variance = _moment(read_only(matrix), examples.index, share, mean, True)
    else:
        with np.errstate(over="ignore", invalid="ignore"):
            rows = matrix[examples.index]
            variance = (share * rows.power(2).sum(axis=1)).sum() - (share * rows.sum(axis=1)).sum() ** 2
    if not np.isfinite(variance):
        raise InputError("The dual coefficients or intercepts are not finite for values this large; scale the features")
    return float(1 / (width * variance)) if variance > 0 else 1.0


@compiled_sums
def _moment(matrix: Floats, index: Indexes, share: Doubles, origin: float, squared: bool) -> float:
    total = 0.0
    for position in range(len(index)):
        row, row_total = index[position], 0.0
        for column in range(matrix.shape[1]):
            deviation = matrix[row, column] - origin
            row_total += deviation * deviation if squared else deviation
        total += share[position] * row_total
    return total
