"""The linear kernel's shortcut: Σ coefficient · (vector · x) is w · x, for w = Σ coefficient · vector."""

import numpy as np

from widemargin.kernels.compiler import compiled, compiled_sums
from widemargin.kernels.matrix import Csr, Doubles, Floats, Indexes, Matrix, is_dense, read_only, unpacked


def combine(matrix: Matrix, centre: Doubles, index: Indexes, coefficients: Doubles) -> Doubles:
    """Σ coefficients[i] (matrix[index[i]] − centre). A sparse matrix has no centre."""
    weights = np.zeros(matrix.shape[1])
    if is_dense(matrix):
        _combine_dense(read_only(matrix), centre, index, coefficients, weights)
    else:
        _combine_sparse(unpacked(matrix), index, coefficients, weights)
    return weights


def project(matrix: Matrix, centre: Doubles, index: Indexes, weights: Doubles) -> Doubles:
    """(matrix[index] − centre) · weights. A sparse matrix has no centre, and may be wider than the weights."""
    out = np.empty(len(index))
    if is_dense(matrix):
        project_dense(read_only(matrix), centre, index, weights, out)
    else:
        project_sparse(unpacked(matrix), index, weights, out)
    return out


@compiled
def _combine_dense(matrix: Floats, centre: Doubles, index: Indexes, coefficients: Doubles, weights: Doubles) -> None:
    for position in range(len(index)):
        row, coefficient = index[position], coefficients[position]
        for column in range(len(weights)):
            weights[column] += coefficient * (matrix[row, column] - centre[column])


@compiled
def _combine_sparse(matrix: Csr, index: Indexes, coefficients: Doubles, weights: Doubles) -> None:
    for position in range(len(index)):
        row, coefficient = index[position], coefficients[position]
        for entry in range(np.uint64(matrix.starts[row]), np.uint64(matrix.starts[row + 1])):
            weights[np.uint64(matrix.columns[entry])] += coefficient * matrix.values[entry]


@compiled_sums
def project_dense(matrix: Floats, centre: Doubles, index: Indexes, weights: Doubles, out: Doubles) -> None:
    for position in range(len(index)):
        row, total = index[position], 0.0
        for column in range(len(weights)):
            total += weights[column] * (matrix[row, column] - centre[column])
        out[position] = total


@compiled
def project_sparse(matrix: Csr, index: Indexes, weights: Doubles, out: Doubles) -> None:
    for position in range(len(index)):
        row, total = index[position], 0.0
        for entry in range(np.uint64(matrix.starts[row]), np.uint64(matrix.starts[row + 1])):
            if matrix.columns[entry] < len(weights):
                total += weights[np.uint64(matrix.columns[entry])] * matrix.values[entry]
        out[position] = total
