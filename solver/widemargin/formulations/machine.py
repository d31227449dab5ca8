"""What every formulation takes and gives: weighted examples in, one decision function out."""

from collections.abc import Callable
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np

from widemargin.kernels.matrix import Doubles, Indexes
from widemargin.optimize.problem import Problem, Solution


class Sample(NamedTuple):
    """The examples of one problem. For two classes the targets are ±1."""

    rows: Indexes
    slot: Indexes
    """For each example, its row's position in `rows`."""
    target: Doubles
    weight: Doubles


class Machine(NamedTuple):
    """f(x) = Σ coefficients[e] k(example e, x) + intercept."""

    coefficients: Doubles
    intercept: float
    scores: Doubles
    """f − intercept, for each of the sample's rows."""
    cost: float
    """The bound on a coefficient of unit weight: C, or the C that gives the same solution."""
    excess: Doubles
    """For each example, how far it lies on the wrong side of its margin or tube; negative if it is clear."""
    squared_norm: float
    objective: float
    duality_gap: float
    score_gap: float
    """The KKT gap in the units of f."""
    solution: Solution
    epsilon: float = 0.0
    """The half-width of a regression's tube."""
    tolerance_factor: float = 1.0
    """f is meant to be right to within tol times this."""


class Solve(Protocol):
    def __call__(self, problem: Problem, tolerance_factor: float = 1.0, start: Solution | None = None) -> Solution: ...


Formulation: TypeAlias = Callable[[Sample, Solve], Machine]


def bounds(cost: float, weight: Doubles) -> Doubles:
    """cost × weight, where an infinite cost of nothing is nothing."""
    return np.where(weight > 0, cost, 0.0) * weight


def machine_of(sample: Sample, problem: Problem, solution: Solution, cost: float, scale: float = 1.0) -> Machine:
    """The solution times `scale`. Variables come in the order of their examples, with the same number for each."""
    beta, scores = solution.beta, solution.scores[problem.slot]
    residual = problem.gain - scores - solution.biases[problem.group]
    # Each variable's share of the duality gap is what it would gain by moving to the bound that its residual favours.
    favoured = np.where(residual > 0, problem.upper, problem.lower)
    favoured[np.isinf(favoured)] = 0
    excess = np.where(problem.upper > 0, residual, -residual)
    squared_norm, per_example = float((beta * scores).sum()), len(beta) // len(sample.slot)
    return Machine(
        coefficients=scale * sum(beta[k::per_example] for k in range(per_example)),  # type: ignore[arg-type]
        intercept=scale * float(solution.biases.sum()) / len(solution.biases),
        scores=scale * solution.scores,
        cost=cost,
        excess=scale * (excess if per_example == 1 else np.maximum(excess[::2], excess[1::2])),
        squared_norm=scale**2 * squared_norm,
        objective=scale**2 * (squared_norm / 2 - float((problem.gain * beta).sum())),
        duality_gap=scale**2 * float(((favoured - beta) * residual).sum()),
        score_gap=scale * solution.gap,
        solution=solution,
    )
