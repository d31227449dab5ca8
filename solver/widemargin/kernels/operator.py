"""The kernel operator: the kernel matrix K of some rows, as the few operations that anything needs of it.

The solvers, compaction and prediction reach kernel values through this protocol alone. `backends.py` makes one.
"""

from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from widemargin.kernels.functions import Kernel
from widemargin.kernels.matrix import Doubles, Floats, Indexes, Matrix


class Precision(IntEnum):
    """Of kernel values. Their weighted sums are always float64."""

    COARSE = 0
    """Whatever is quickest with an error of about 10⁻⁴. The values come as float32."""
    SINGLE = 1
    DOUBLE = 2

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.float64 if self is Precision.DOUBLE else np.float32)


class Cost(NamedTuple):
    """Roughly the multiply-adds that one kernel value takes."""

    in_block: float
    in_product: float
    """Less than in a block if a product never forms the values."""
    is_by_row: bool = True
    """Whether a product with some of the rows costs only their share."""


class KernelOperator(Protocol):
    """`rows`, `vectors` and `columns` are positions among the operator's rows."""

    @property
    def count(self) -> int:
        """The number of rows."""

    @property
    def width(self) -> int:
        """The number of features."""

    @property
    def precision(self) -> Precision: ...

    @property
    def cost(self) -> Cost: ...

    @property
    def term_sizes(self) -> Doubles:
        """For each row, about the square root of the largest term in its kernel values."""

    @property
    def rounding(self) -> Doubles:
        """For each row, a bound on the rounding error of its kernel values."""

    def refined(self, precision: Precision) -> Self:
        """The same matrix in this precision, or itself if it is already as fine."""

    def seconds(self, outputs: int) -> float:
        """Roughly one core's time to multiply K by this many columns. A formula, so no result hangs on a clock."""

    def diagonal(self) -> Doubles: ...

    def block(self, rows: Indexes, by_symmetry: bool = False) -> Floats:
        """K[rows, rows] in new memory, perhaps with spare columns of finite numbers on the right."""

    def store_rows(self, rows: Indexes, columns: Indexes, out: Floats, places: Indexes) -> None:
        """out[places, : len(columns)] = K[rows, columns]."""

    def matmat(self, rows: Indexes, vectors: Indexes, coefficients: Doubles) -> Doubles:
        """K[rows, vectors] · coefficients, which are a vector or have a column for each output."""

    def exact_matvec(self, rows: Indexes, vectors: Indexes, coefficients: Doubles) -> Doubles:
        """The same for one output, with float64 kernel values."""


class Scorer(NamedTuple):
    score: Callable[[Matrix, Doubles], float]
    """Fills rows × outputs on one thread, and returns the largest magnitude, with NaN as infinity. Both C-ordered."""
    slice_rows: int
    """How many rows make one thread's job."""


class Scorers(NamedTuple):
    for_type: Callable[[np.dtype[Any] | None], Scorer]
    """For dense rows of this type or, with None, for sparse rows."""
    seconds_per_row: float
    """A rough estimate of one core's time."""


class FeatureOperator(KernelOperator, Protocol):
    """An operator that has the rows' features, and so can compare them with other rows."""

    @property
    def kernel(self) -> Kernel: ...

    @property
    def centre(self) -> Doubles:
        """What is subtracted from dense rows first. It changes the values of a linear kernel alone."""

    def cross(self, rows: Indexes, others: Matrix) -> Floats:
        """k(row, other), as rows × others."""

    def scorers(self, coefficients: Matrix, intercepts: Doubles) -> Scorers:
        """For f(x) = Σ coefficient · k(row, x) + intercept, with the coefficients as a CSR of outputs × rows.

        Coarse ones take only dense rows, and may give NaN as the first output of a row that they cannot hold.
        """
