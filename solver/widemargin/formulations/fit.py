"""What every kind of model is fitted from, and what comes of it."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from widemargin.formulations.canonical import Examples
from widemargin.kernels.expansion import Expansion
from widemargin.kernels.functions import Kernel
from widemargin.kernels.matrix import Doubles, Indexes, Matrix
from widemargin.kernels.operator import KernelOperator
from widemargin.model.record import Convergence, Margins
from widemargin.solvers.result import Result

type WarmStart = Sequence[Result] | None
"""On a path, the results of the step before, which are none at the first step. None for a fit on its own."""


class FitInput(NamedTuple):
    """All that does not depend on C, ν or ε, and so serves a whole path."""

    matrix: Matrix
    y: Any
    weight: Doubles
    """These three are the caller's, in the caller's order."""
    examples: Examples
    class_weights: Doubles | None
    """For classification, where the examples' targets are class numbers."""
    kernel: Kernel | None
    """None if the matrix holds kernel values. So will the rows that the model is given."""
    operator: KernelOperator | None
    """None for a model that is solved for its weights."""
    memory: int

    @property
    def costs(self) -> Doubles:
        """Each example's weight, times its class's."""
        weight, classes = self.examples.weight, self.examples.target
        return weight if self.class_weights is None else weight * self.class_weights[classes.astype(np.int64)]

    @property
    def class_count(self) -> int:
        return 0 if self.class_weights is None else len(self.class_weights)

    def class_totals(self) -> Doubles:
        """Each distinct row's cost in each class."""
        totals = np.zeros((len(self.examples.index), self.class_count))
        totals[self.examples.row, self.examples.target.astype(np.int64)] = self.costs
        return totals

    def positive_classes(self) -> range:
        """The class that each output sets against the rest."""
        return range(1, 2) if self.class_count == 2 else range(self.class_count)


class Terms(NamedTuple):
    """An SVM's non-zero coefficients."""

    outputs: Indexes
    examples: Indexes
    coefficients: Doubles
    costs: Doubles
    """The bound on each, for a unit of weight."""


class Fit(NamedTuple):
    expansion: Expansion
    convergence: Convergence
    steps: Indexes
    """For each problem that was solved."""
    support_vectors: int
    results: Sequence[Result]
    """An SVM keeps them only on a path, since each pair of classes has its own."""
    terms: Terms | None = None
    margins: Margins | None = None
    sigmoids: Doubles = np.empty((0, 2))
    """With calibration, a slope and an offset for each output."""


def convergence_of(results: Sequence[Result]) -> Convergence:
    return Convergence(
        stop=next((result.stop for result in results if result.stop != "converged"), "converged"),
        kkt_gap=max(float(np.max(result.gap)) for result in results),
        objective=-math.fsum(result.objective for result in results),  # LIBSVM's dual is minus the primal.
        iterations=sum(int(np.sum(result.steps)) for result in results),
    )
