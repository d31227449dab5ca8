"""Keeping the promise that a converged fit has a float64 KKT gap of at most 2 × tol.

Scores are built up from many products of rounded kernel values. The errors of the terms are independent, so a row's
error stays within its rounding bound for one value times √Σ change². The rows that could be violators within that
error are computed again in float64, which also measures the error. The bound stays a generous multiple of that.
"""

import numpy as np

from widemargin.kernels.matrix import Doubles
from widemargin.kernels.operator import KernelOperator, Precision
from widemargin.solvers.policy import SAMPLE_MARGIN, SAMPLED_ROWS, TIGHTEST_BOUND, Policy
from widemargin.solvers.smo.problem import Problem
from widemargin.solvers.smo.shrinking import ActiveSet
from widemargin.solvers.smo.working_set import Extremes

_NEGLIGIBLE = 1 / 4
"""An error below this share of the tolerance needs no second look."""
_GENEROUS = 4.0
"""A bound stays at this many times the worst error that was measured."""
_LARGE, _AVERAGING = 4.0, 6.0
"""With errors this many times the tolerance, every support vector is recomputed, for the objective's sake. The
objective averages the errors of m vectors, so they may also be as large as √m over the second number."""


def float64_noise(operator: KernelOperator, problem: Problem, beta: Doubles) -> Doubles:
    """For each problem, about how far a support vector's score moves if β changes in its last bit.

    No gap below this means anything.
    """
    size, firsts = operator.term_sizes[problem.rows][problem.slot] * (beta != 0), problem.starts[:-1]
    with np.errstate(over="ignore"):
        noise = 2.0**-51 * np.maximum.reduceat(size, firsts) * np.sqrt(np.add.reduceat(np.square(size * beta), firsts))
    return np.asarray(noise)


def rounding_noise(operator: KernelOperator, problem: Problem, beta: Doubles) -> Doubles:
    """For each problem, how far the rounding of kernel values can move its gap, if the scores were summed just once."""
    bounds = np.maximum.reduceat(operator.rounding[problem.rows[problem.slot]], problem.starts[:-1])
    return np.asarray(2 * bounds * np.sqrt(np.add.reduceat(np.square(beta), problem.starts[:-1])))


class ErrorBound:
    """How far each row's score may be from its float64 value."""

    def __init__(self, active: ActiveSet, policy: Policy) -> None:
        self._policy = policy
        self._active, self._has_large_errors, self._is_measured = active, False, False
        self._rounding = active.operator.rounding[active.problem.rows]
        self._typical_rounding = float(self._rounding.sum()) / len(self._rounding)
        self._settled = np.zeros(len(self._rounding))
        """For each row, the Σ change² that its score has absorbed, up to the last correction."""
        self._recent = self.squared_path = float(np.square(active.beta).sum())

    def note(self, squares: float) -> None:
        self._recent += squares
        self.squared_path += squares

    @property
    def typical(self) -> float:
        return float(self._typical_rounding * self.squared_path**0.5)

    def correct(self, extremes: Extremes, tolerance: float) -> Extremes:
        """Recompute the active scores that could decide the gap, and return the extremes then."""
        active = self._active
        problem, scores, coefficients = active.problem, active.scores, active.coefficients()
        if active.operator.precision is Precision.COARSE and not self._is_measured:
            # Coarse values come from rounded rows, and rounding a row shifts all its terms alike, by up to ‖w‖ times.
            self._recent += abs(float((coefficients * scores).sum()))
        self._settled += self._recent
        self._recent = 0.0
        support = np.flatnonzero(coefficients != 0)
        spread = np.abs(coefficients).sum() / (np.sqrt(np.square(coefficients).sum()) or 1.0)  # √m if all are equal.
        large = tolerance * max(_LARGE, spread / _AVERAGING)
        while True:
            bounds = self._rounding * np.sqrt(self._settled)
            doubtful = (coefficients != 0) & (self._has_large_errors and active.is_whole)
            doubtful[problem.slot[active.movable(extremes, bounds + tolerance)]] = True
            slots = np.flatnonzero(doubtful & (bounds > _NEGLIGIBLE * tolerance))
            if not len(slots):
                return extremes
            is_sample = not self._is_measured and self._policy.samples_errors(len(slots))
            slots = slots[:: len(slots) // SAMPLED_ROWS] if is_sample else slots
            exact = active.operator.exact_matvec(problem.rows[slots], problem.rows[support], coefficients[support])
            errors = np.abs(exact - scores[slots])
            share = float((errors / bounds[slots]).max())
            kept = min(1.0, max(TIGHTEST_BOUND, SAMPLE_MARGIN * share)) if is_sample else 1.0
            self._rounding *= max(kept, _GENEROUS * share)
            self._has_large_errors |= bool(errors.max() > large)
            self._is_measured = True
            scores[slots], self._settled[slots] = exact, 0
            extremes = active.extremes()
