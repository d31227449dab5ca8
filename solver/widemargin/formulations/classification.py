"""Two classes, y = ±1, with β = y α."""

import numpy as np

from widemargin.errors import InputError
from widemargin.formulations.machine import Machine, Sample, Solve, bounds, machine_of
from widemargin.kernels.matrix import Doubles
from widemargin.optimize.problem import Problem

_RESOLVED_MARGIN = 10
_TIGHTER = (1e-2, 1e-4)


def _box(sample: Sample, cost: float) -> tuple[Doubles, Doubles]:
    signed = sample.target * bounds(cost, sample.weight)
    return np.minimum(signed, 0), np.maximum(signed, 0)


def c_svc(sample: Sample, solve: Solve, C: float) -> Machine:
    """Maximise Σ α − ½ βᵀKβ, subject to 0 ≤ α ≤ C weight and Σ β = 0. With C = ∞ this is the hard margin."""
    one_group = np.zeros(len(sample.slot), np.int64)
    problem = Problem(sample.rows, sample.slot, sample.target, *_box(sample, C), one_group, np.zeros(1))
    solution = solve(problem)
    if solution.stop == "unbounded":
        raise InputError("the classes cannot be separated by this kernel within float64 precision; use a finite C")
    return machine_of(sample, problem, solution, C)


def nu_svc(sample: Sample, solve: Solve, nu: float) -> Machine:
    """Minimise ½ βᵀKβ, subject to 0 ≤ α ≤ weight and Σ α = ν Σ weight / 2 in each class.

    The classes' margins then lie at ±ρ, and dividing by ρ gives the C-SVC solution for C = 1/ρ.
    """
    group = (sample.target < 0).astype(np.int64)
    class_weights = np.bincount(group, sample.weight)
    largest_nu = 2 * class_weights.min() / class_weights.sum()
    if nu > largest_nu * (1 + 1e-12):
        raise InputError(
            f"specified nu is infeasible: nu={nu:g} exceeds {largest_nu:.6g}, twice the smaller class's share of a pair"
        )
    totals = nu * class_weights.sum() / 2 * np.array([1.0, -1.0])
    problem = Problem(sample.rows, sample.slot, np.zeros(len(group)), *_box(sample, 1.0), group, totals)
    solution = solve(problem)
    for factor in (*_TIGHTER, None):
        rho = float(solution.biases[1] - solution.biases[0]) / 2
        # The gap is measured before dividing by ρ, so it says nothing until it is well below ρ.
        if rho > _RESOLVED_MARGIN * solution.gap or solution.stop != "converged" or factor is None:
            break
        solution = solve(problem, factor, solution)
    if rho > max(solution.gap, 1e-12 * np.abs(solution.scores).max()) or (solution.stop == "max_iter" and rho):
        return machine_of(sample, problem, solution, 1 / abs(rho), 1 / abs(rho))
    # The optimum is w = 0 and ρ = 0. Dividing by ρ would only magnify noise, so the larger class wins everywhere.
    solution = solution if solution.stop == "max_iter" else solution._replace(stop="no_margin")
    return machine_of(sample, problem, solution, 0.0, 0.0)._replace(
        intercept=float(np.sign(class_weights[0] - class_weights[1]))
    )
