"""What an imported pipeline does to the columns' features before the kernel sees them, such as PCA."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.sparse import csr_array, hstack

from widemargin.errors import InputError
from widemargin.kernels.matrix import Doubles, Matrix, as_matrix, is_dense, to_dense
from widemargin.runtime.binding import PickledByFields
from widemargin.runtime.forks import cached_property

type StepFunction = Literal["linear", "log", "sqrt", "l1", "l2", "max"]

_SMALLEST_NORM = 10 * np.finfo(np.float64).eps  # As in scikit-learn, a dense row with less is left as it is.
_MOST_SPARSE_TERMS = 4


@dataclass(frozen=True, eq=False)
class Step(PickledByFields):
    """function(matrix · features + offset). A norm, such as `l2`, divides the results by theirs.

    SciPy's products sum in one order whatever the number of rows, so a row's result does not depend on its batch.
    """

    matrix: Matrix
    """A float64 `csr_array` of results × features."""
    offset: Doubles
    function: StepFunction = "linear"
    appends: bool = False
    """Whether the results go after the features, instead of replacing them."""

    @property
    def feature_count(self) -> int:
        return len(self.offset) + self.appends * int(self.matrix.shape[1])

    @cached_property
    def has_dense_results(self) -> bool:
        """Even for sparse features."""
        count = len(self.offset)
        is_mixed = self.matrix.nnz > _MOST_SPARSE_TERMS * count
        return self.function == "log" or is_mixed or 2 * int(np.count_nonzero(self.offset)) > count

    @cached_property
    def _transposed(self) -> Matrix:
        return csr_array(self.matrix.T)

    def apply(self, features: Matrix) -> Matrix:
        results = self._linear(features)
        values = results if is_dense(results) else results.data
        if self.function != "linear":
            with np.errstate(all="ignore"):
                if self.function in ("log", "sqrt"):
                    getattr(np, self.function)(values, out=values)
                else:
                    self._normalize(results)
        if not np.isfinite(values).all():
            row = csr_array(results).tocoo().row[np.isfinite(csr_array(results).data).argmin()]
            problem = f"has no {self.function}" if self.function in ("log", "sqrt") else "is too large to transform"
            raise InputError(f"row {row}: one of its values {problem}")
        if not self.appends:
            return results if is_dense(results) else as_matrix(results)
        if is_dense(features):
            return np.concatenate([features, results], axis=1)
        return as_matrix(hstack([features, csr_array(results)], "csr"))

    def _linear(self, features: Matrix) -> Matrix:
        if is_dense(features):
            return np.add((self.matrix @ features.T).T, self.offset, order="C")
        results = features @ self._transposed
        if self.has_dense_results:
            return to_dense(results) + self.offset
        if self.offset.any():
            results += csr_array(np.ones((features.shape[0], 1))) @ csr_array(self.offset[None])
        return results.sorted_indices()

    def _normalize(self, results: Matrix) -> None:
        sizes = results * results if self.function == "l2" else abs(results)
        norms = to_dense(sizes.max(axis=1)) if self.function == "max" else sizes.sum(axis=1)
        norms = np.sqrt(norms) if self.function == "l2" else norms
        norms[np.isinf(norms)] = np.nan
        if is_dense(results):
            results /= np.where(norms < _SMALLEST_NORM, 1, norms)[:, None]
        else:
            results.data /= np.where(norms == 0, 1, norms).repeat(np.diff(results.indptr))
