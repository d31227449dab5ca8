"""What a checkpoint must share with the fit that resumes from it."""

import hashlib
from typing import Any

import numpy as np

from widemargin.formulations.canonical import Examples
from widemargin.kernels.matrix import is_dense

_VALUES_PER_UPDATE = 1 << 20


def fingerprint(examples: Examples, parameters: dict[str, Any]) -> bytes:
    """A digest of the canonical rows, so it does not depend on the order that the caller has them in."""
    digest = hashlib.sha256(repr((sorted(parameters.items()), examples.matrix.shape[1])).encode())
    matrix, index = examples.matrix, examples.index
    for array in (examples.row, examples.target, examples.weight):
        digest.update(array.data)
    step = 1 + _VALUES_PER_UPDATE // matrix.shape[1] if is_dense(matrix) else len(index)
    for start in range(0, len(index), step):
        rows = matrix[index[start : start + step]]
        for array in [rows] if is_dense(rows) else [rows.indptr, rows.indices, rows.data]:
            digest.update((array.astype(np.float64) + 0.0).data)
    return digest.digest()
