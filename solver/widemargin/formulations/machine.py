"""What every formulation takes and gives: weighted examples in, decision functions out.

A sample may hold several independent problems end to end, such as the pairs among many small classes, so that each
NumPy call serves them all. Whatever is one number for a problem is then an array, with an entry for each.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from widemargin.kernels.matrix import Doubles, Indexes
from widemargin.solvers.result import Result
from widemargin.solvers.smo.problem import Problem


class Sample(NamedTuple):
    """For two classes the targets are ±1."""

    rows: Indexes
    slot: Indexes
    """For each example, its row's position in `rows`."""
    target: Doubles
    weight: Doubles
    starts: Indexes
    """Where each problem's examples begin, and the last one's end."""
    number: Indexes
    """For each example, its problem."""

    def totals(self, values: Doubles) -> Doubles:
        """For each problem, the sum of its examples' values."""
        return np.add.reduceat(values, self.starts[:-1])

    def each(self, value: float | Doubles) -> Doubles:
        """One value for each problem."""
        return value + np.zeros(len(self.starts) - 1)

    def bounds(self, cost: float | Doubles) -> Doubles:
        """cost × weight, where an infinite cost of nothing is nothing."""
        return np.where(self.weight > 0, cost if np.isscalar(cost) else self.each(cost)[self.number], 0.0) * self.weight

    def box(self, cost: float | Doubles, squared: bool) -> tuple[Doubles, Doubles]:
        """Each example's upper bound and ridge. A squared loss has no bound, and a ridge of 1 / (2 cost weight)."""
        bounds = self.bounds(cost)
        if not squared:
            return bounds, np.empty(0)
        return np.where(bounds > 0, np.inf, 0.0), 0.5 / np.where(bounds > 0, bounds, np.inf)


class Machine(NamedTuple):
    """f(x) = Σ coefficients[e] k(example e, x) + intercept, over each problem's examples."""

    coefficients: Doubles
    scores: Doubles
    """For each example, f − intercept."""
    excess: Doubles
    """For each example, how far it lies on the wrong side of its margin or tube; negative if it is clear."""
    intercept: Doubles
    cost: Doubles
    """The bound on a coefficient of unit weight: C, or the C that gives the same solution."""
    squared_norm: Doubles
    objective: Doubles
    duality_gap: Doubles
    score_gap: Doubles
    """The KKT gap in the units of f."""
    result: Result
    squared: bool
    epsilon: float | None = None
    """The half-width of a regression's tube."""
    tolerance_factor: float = 1.0
    """f is meant to be right to within tol times this."""


class Solve(Protocol):
    def __call__(self, problem: Problem, tolerance_factor: float = 1.0, start: Result | None = None) -> Result: ...


type Formulation = Callable[[Sample, Solve], Machine]


def machine_of(
    sample: Sample, problem: Problem, result: Result, cost: float | Doubles, scale: Doubles | None = None
) -> Machine:
    """The solution times `scale`. Variables come in the order of their examples, with the same number for each."""

    def by_example(values: Doubles, combine: Any = np.add) -> Doubles:
        return values if len(values) == len(sample.slot) else combine(values[::2], values[1::2])

    beta, biases = result.point, result.multipliers.reshape(len(sample.starts) - 1, -1)
    number = sample.number if len(beta) == len(sample.slot) else sample.number.repeat(2)
    residual = (
        problem.linear_term - result.scores[problem.slot] - result.multipliers[number * biases.shape[1] + problem.group]
    )
    # Each variable's share of the duality gap is what it would gain by moving to the bound that its residual favours.
    favoured = np.where(residual > 0, problem.upper, problem.lower)
    ridge = problem.ridge if len(problem.ridge) else 0.0
    if len(problem.ridge):  # Or to the top of its parabola.
        favoured = np.divide(residual, ridge, out=favoured, where=problem.ridge > 0).clip(problem.lower, problem.upper)
    favoured[np.isinf(favoured)] = 0
    coefficients, scores = by_example(beta), result.scores[sample.slot]
    excess = by_example(np.where(problem.upper > 0, residual, -residual), np.maximum)
    squared_norm = sample.totals(coefficients * scores)
    factor, example_factor = (1.0, 1.0) if scale is None else (scale, scale[sample.number])
    return Machine(
        coefficients=example_factor * coefficients,
        scores=example_factor * scores,
        excess=example_factor * excess,
        intercept=factor * biases.sum(axis=1) / biases.shape[1],
        cost=sample.each(cost),
        squared_norm=factor**2 * squared_norm,
        objective=factor**2
        * (squared_norm / 2 - sample.totals(by_example((problem.linear_term - ridge * beta / 2) * beta))),
        duality_gap=factor**2
        * sample.totals(by_example((favoured - beta) * (residual - ridge * (favoured + beta) / 2))),
        score_gap=factor * result.gap,
        result=result,
        squared=len(problem.ridge) > 0,
    )
