"""The linear system of kernel ridge regression and of the least-squares SVM:

    (K + diag(1 / cost)) β + b = targets,   with Σ β = 0 if there is a bias b.

It is solved by conjugate gradients. A small system is preconditioned by its own Cholesky factor, so one step solves
it. A large one starts with a low-rank factor, whose rank doubles whenever that looks cheaper than going on.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from widemargin.kernels.matrix import Doubles
from widemargin.kernels.operator import KernelOperator
from widemargin.kernels.precomputed import SECONDS_PER_FLOP
from widemargin.solvers.linalg import Cholesky
from widemargin.solvers.low_rank import LowRank, held_if_faster
from widemargin.solvers.options import Options
from widemargin.solvers.policy import RIDGE_FACTOR_PRODUCTS, RIDGE_PATIENCE
from widemargin.solvers.result import Result, Stop
from widemargin.solvers.smooth.conjugate_gradients import LinearMap, conjugate_gradients

_WOODBURY_FLOOR = 1e-13  # A ridge below this share of the trace would cancel in Woodbury's formula.


class _Preconditioner(NamedTuple):
    solve: LinearMap
    patience: float
    """The number of steps that cost as much as the next, stronger preconditioner; infinite if there is none."""


def solve_ridge(
    operator: KernelOperator, cost: Doubles, targets: Doubles, bias: bool, options: Options, start: Doubles | None
) -> Result:
    """The gap is the largest residual. Raises LinAlgError if the matrix is found not to be positive definite."""
    (operator, memory), every = held_if_faster(operator, options), np.arange(len(cost))
    stronger = _preconditioners(operator, cost, targets.shape[1], options._replace(memory=memory))
    preconditioner, ridge = next(stronger), 1 / cost[:, None]

    def matvec(coefficients: Doubles) -> Doubles:
        return operator.matmat(every, every, coefficients) + ridge * coefficients

    beta, residual = (np.zeros_like(targets), targets) if start is None else (start, targets - matvec(start))
    steps, gap = 0, math.inf
    stop: Stop | None = None
    while not stop:
        change, taken, finished = _correction(
            matvec, preconditioner, residual, bias, options, options.max_steps - steps
        )
        beta, steps = beta + change, steps + taken
        residual = targets - matvec(beta)  # The residual that conjugate gradients keep drifts from the true one.
        level = bias * (residual.max(axis=0) + residual.min(axis=0)) / 2
        gap, last_gap = float(np.abs(residual - level).max()), gap
        if gap <= options.tolerance:
            stop = "converged"
        elif steps >= options.max_steps:
            stop = "max_iter"
        elif not finished:
            del preconditioner  # Its memory is needed for the next.
            preconditioner = next(stronger)
        elif not gap < last_gap / 2:
            stop = "stalled"
    return Result(np.vstack([beta, level]), gap, steps, stop, float(np.vdot(beta, targets + residual)) / 2)


def _correction(
    matvec: LinearMap, preconditioner: _Preconditioner, residual: Doubles, bias: bool, options: Options, most: int
) -> tuple[Doubles, int, bool]:
    """A change to β, the steps taken, and whether it removes the residual as far as conjugate gradients can tell."""
    # A bias absorbs the constant part of a residual, measured such that the preconditioned rest sums to zero.
    shares = np.zeros((len(residual), 1))
    if bias:
        shares = preconditioner.solve(shares + 1)
        shares /= shares.sum()

    def levelled(values: Doubles) -> Doubles:
        return values - shares.T @ values

    def precondition(values: Doubles) -> Doubles:
        solved = preconditioner.solve(values)
        return solved - shares * solved.sum(axis=0)

    right, by_column = levelled(residual), partial(np.einsum, "ij,ij->j")
    last_gap = np.abs(right).max()
    for iterate in conjugate_gradients(lambda beta: levelled(matvec(beta)), precondition, right, by_column):
        gap = np.abs(iterate.residual).max()
        options.report(iterate.steps, gap, len(right))
        finished = gap <= options.tolerance / 2 or not iterate.reduction
        if finished or iterate.steps >= most:
            break
        if iterate.steps % preconditioner.patience == 0:
            if gap * gap > last_gap * options.tolerance:  # As many steps again would not be enough.
                break
            last_gap = gap
    return iterate.solution, iterate.steps, finished


def _preconditioners(
    operator: KernelOperator, cost: Doubles, outputs: int, options: Options
) -> Iterator[_Preconditioner]:
    size, product = len(cost), operator.seconds(outputs)
    direct = SECONDS_PER_FLOP * size**3 / 3 if 8 * size**2 <= options.memory else math.inf
    if options.policy.uses_low_rank(size):
        factor = LowRank(operator, cost, options.memory, 4, options.threads)
        rank = factor.affordable_rank(RIDGE_FACTOR_PRODUCTS * product)
        while 2 * factor.seconds(rank) + RIDGE_PATIENCE * product < direct:
            factor.grow(rank)
            rank = 2 * factor.rank if factor.can_grow else size**2
            upgrade = min(direct, 2 * factor.seconds(rank) if factor.can_grow else math.inf)
            patience = max(RIDGE_PATIENCE, upgrade // product) if upgrade < math.inf else math.inf
            yield _Preconditioner(_woodbury(factor, cost, factor.diagonal.sum(), options.threads), patience)
        del factor
    system = np.asarray(operator.block(np.arange(size), options.policy.by_symmetry(operator))[:, :size], np.float64)
    system[np.diag_indices(size)] += 1 / cost
    yield _Preconditioner(Cholesky(system, options.threads).solve, math.inf)


def _woodbury(factor: LowRank, cost: Doubles, trace: float, threads: int) -> LinearMap:
    """(FᵀF + D⁻¹)⁻¹ = D − D Fᵀ (I + F D Fᵀ)⁻¹ F D."""
    weight = 1 / np.maximum(1 / cost + factor.remainder.mean(), _WOODBURY_FLOOR * trace)
    inner, column = Cholesky(factor.curvature(weight), threads), weight[:, None]
    return lambda values: column * (values - factor.expand(inner.solve(factor.reduce(column * values))))
