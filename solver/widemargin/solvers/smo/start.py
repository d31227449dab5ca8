"""A feasible starting point: zero, or an earlier solution, moved as little as the constraints require."""

import numpy as np

from widemargin.kernels.matrix import Doubles, Indexes
from widemargin.runtime.compiler import compiled
from widemargin.solvers.result import Result
from widemargin.solvers.smo.problem import Problem
from widemargin.solvers.smo.row_cache import RowCache

_SETTLED = 1e-14  # A relative difference below this is rounding.


def feasible_start(cache: RowCache, problem: Problem, earlier: Result | None) -> tuple[Doubles, Doubles]:
    """β and its scores. An earlier solution is of a problem with the same rows and variables, and is not changed."""
    if earlier is None:
        before, scores = np.zeros(len(problem.slot)), np.zeros(len(problem.rows))
        if not problem.totals.any():
            return before, scores
    else:
        factor = _best_multiple(problem, earlier)
        before, scores = factor * earlier.point, factor * earlier.scores
    beta = before.clip(problem.lower, problem.upper)
    for bound in (problem.lower, problem.upper) if earlier else ():  # Scaling leaves a variable just short of it.
        beta = np.where(np.abs(beta - bound) <= _SETTLED * np.abs(beta), bound, beta)
    for group, total in enumerate(problem.totals):
        members = np.flatnonzero(problem.group == group)
        missing = total - beta[members].sum()
        if abs(missing) > _SETTLED * np.abs(beta[members]).sum():
            if earlier is not None:  # The variables whose gradients most favour the move go first.
                gradient = problem.at(beta).linear_term[members] - scores[problem.slot[members]]
                members = members[np.argsort(-np.sign(missing) * gradient, kind="stable")]
            else:  # Look-ahead takes any run of rows for a fair sample. The one seed lets ν-SVR's two groups cancel.
                members = np.random.default_rng(0).permutation(members)
            fill_group(problem, beta, members, group, missing)
    changes = np.bincount(problem.slot, beta - before, len(scores)).astype(np.float64, copy=False)
    moved = np.flatnonzero(np.abs(changes) > _SETTLED * np.abs(beta).max())
    return beta, scores + cache.matvec(np.arange(len(scores)), problem.rows, moved, changes[moved])


def balance(problem: Problem, beta: Doubles) -> None:
    """Put right a small error in each group's sum, by moving its free variables first."""
    order = np.argsort((beta == problem.lower) | (beta == problem.upper), kind="stable")
    for group, total in enumerate(problem.totals):
        fill_group(problem, beta, order, group, total - beta[problem.group == group].sum())


def _best_multiple(problem: Problem, earlier: Result) -> float:
    """Scaling β scales its scores at no cost. After a change of C, this is the best multiple within the new bounds."""
    beta = earlier.point
    bounds = np.where(beta > 0, problem.upper, problem.lower)
    still_used = (beta != 0) & (bounds != 0)
    curvature = float((beta * earlier.scores[problem.slot]).sum())
    curvature += float((problem.ridge * beta**2).sum()) if len(problem.ridge) else 0.0
    if not (still_used.any() and curvature > 0):
        return 1.0
    largest = float((bounds[still_used] / beta[still_used]).min())
    return (
        largest
        if problem.totals.any()
        else min(largest, max(1.0, float((beta * problem.linear_term).sum()) / curvature))
    )


@compiled
def fill_group(problem: Problem, beta: Doubles, order: Indexes, group: int, missing: float) -> None:
    """Add `missing` to a group's sum, moving each of its variables in turn as far as it can go."""
    negligible = abs(missing) * _SETTLED * 100
    for t in order:
        if abs(missing) <= negligible:
            return
        if problem.group[t] == group:
            bound = problem.upper[t] if missing > 0 else problem.lower[t]
            if abs(bound - beta[t]) > abs(missing) + negligible:
                beta[t], missing = beta[t] + missing, 0.0
            else:
                beta[t], missing = bound, missing - (bound - beta[t])
