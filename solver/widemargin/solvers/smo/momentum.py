"""Nesterov's momentum for SMO, which zigzags when free rows nearly depend on one another, as they do with a large C.

After each run of steps, the variables move again as they did since the end of the last run, as far as that gains. The
gradients have changed by K times that move, so it needs no product. A variable that would pass its bound hands the
excess to the nearest row that has room, which keeps the group's sum and hardly changes the scores.
"""

from typing import NamedTuple

import numpy as np

from widemargin.kernels.matrix import Doubles, Floats
from widemargin.runtime.aligned import aligned_empty
from widemargin.runtime.compiler import compiled, helper
from widemargin.runtime.simd import filled, lane_count, lane_numbers, larger, load, multiply_add, store, where_greater
from widemargin.solvers.smo.moves import move, position_of_largest
from widemargin.solvers.smo.problem import Subproblem


class Momentum(NamedTuple):
    """Arrays in the block's precision are padded as its rows are, and hold gradients in units of the gap."""

    last_beta: Doubles
    direction: Doubles
    last_gradient: Floats
    image: Floats
    """K · direction."""
    takers: Floats
    """Flat [group, variable]: −K(t, t) for a variable that is free before and after the move, and otherwise −∞."""


@compiled
def momentum_from(problem: Subproblem, gradient: Floats) -> Momentum:
    """At rest. Only compiled code calls this."""
    size, doubles = len(gradient), np.empty((2, len(problem.beta)))
    floats = aligned_empty((2 + problem.group_count) * size, gradient)
    for t in range(len(floats)):
        floats[t] = gradient[t] if t < size else 0.0 if t < 2 * size else -np.inf
    for t in range(len(problem.beta)):
        doubles[0, t] = problem.beta[t]
    return Momentum(doubles[0], doubles[1], floats[:size], floats[size : 2 * size], floats[2 * size :])


@helper
def _nearest_taker(block: Floats, takers: Floats, t: int, group: int) -> int:
    """The least K(u, u) − 2 K(t, u), or −1 if the group has no taker."""
    size, lanes = block.shape[1], lane_count(block)
    best, best_at, at = filled(block, -np.inf), filled(block, -1), lane_numbers(block)
    for u in range(0, size, lanes):
        closeness = multiply_add(load(block, t * size + u), 2, load(takers, group * size + u))
        best_at, best, at = where_greater(closeness, best, at, best_at), larger(closeness, best), at + lanes
    return position_of_largest(best, best_at)


@helper
def _hand_over(block: Floats, problem: Subproblem, state: Momentum, t: int, excess: float, gap: float) -> bool:
    size, taker = block.shape[1], _nearest_taker(block, state.takers, t, problem.group[t])
    if taker < 0:
        return False
    state.direction[taker] += excess
    for u in range(0, size, lane_count(block)):
        change = load(block, taker * size + u) - load(block, t * size + u)
        store(state.image, u, multiply_add(change, excess / gap, load(state.image, u)))
    state.image[taker] += problem.ridge[taker] * excess / gap
    state.image[t] -= problem.ridge[t] * excess / gap
    return True


@helper
def extrapolate(
    block: Floats, problem: Subproblem, gradient: Floats, state: Momentum, gap: float, most_blocked: int
) -> float:
    """Move `problem.beta` and `gradient`, unless too many variables meet a bound. Return the objective's gain."""
    beta, lower, upper, direction, image = problem.beta, problem.lower, problem.upper, state.direction, state.image
    blocked = 0
    for t in range(len(beta)):
        direction[t], image[t] = beta[t] - state.last_beta[t], state.last_gradient[t] - gradient[t]
        state.last_beta[t], state.last_gradient[t] = beta[t], gradient[t]
        has_room = min(beta[t] - lower[t], upper[t] - beta[t]) > abs(direction[t])
        state.takers[problem.group[t] * len(gradient) + t] = -block[t, t] if has_room else -np.inf
        blocked += not lower[t] <= beta[t] + direction[t] <= upper[t]
    if blocked > most_blocked:
        return 0.0
    for t in range(len(beta)):
        allowed = min(max(direction[t], lower[t] - beta[t]), upper[t] - beta[t])
        if allowed != direction[t] and state.takers[problem.group[t] * len(gradient) + t] == -np.inf:
            if not _hand_over(block, problem, state, t, direction[t] - allowed, gap):
                return 0.0
            direction[t] = allowed

    slope, curvature, step = 0.0, 0.0, 1.0  # A longer step would let rounding errors grow from run to run.
    for t in range(len(beta)):
        slope, curvature = slope + direction[t] * gradient[t], curvature + direction[t] * image[t]
        room = (upper[t] if direction[t] > 0 else lower[t]) - beta[t]
        if abs(room) < step * abs(direction[t]):
            step = room / direction[t]
    if not slope > 0:
        return 0.0
    step = slope / curvature if slope < step * curvature else step
    for t in range(len(beta)):
        move(problem, t, step * direction[t])
        gradient[t] -= step * image[t]
    return gap * step * (slope - step * curvature / 2)
