"""Linear SVMs: minimise ½ ‖w‖² + loss, to a duality gap that is a stated share of the objective.

Dual coordinate descent is the fastest method while rows are nearly orthogonal, as in text. Where it is slow, Newton's
method takes over: directly for a squared loss, and for a loss with corners inside the method of multipliers.
"""

import math
from typing import NamedTuple

import numpy as np

from widemargin.kernels.compiler import compiled_sums, helper
from widemargin.kernels.matrix import Doubles, Indexes
from widemargin.kernels.threads import raise_if_cancelled
from widemargin.optimize.design import Design, Rows, add_row, row_dot
from widemargin.optimize.linear_functions import LinearFunctions, hessian_price
from widemargin.optimize.losses import Hinge, MulticlassHinge, best_multiplier
from widemargin.optimize.outcome import Limits, Outcome
from widemargin.optimize.primal import minimise

_PASSES_PER_ROUND = 5
_VALUES_BETWEEN_INTERRUPTS = 200_000_000
_CHEAP_HESSIAN = 30
_STIFFEST_FOR_COORDINATES = 30
_NARROWEST_CORNER = 1e-6
_IDLE_ROUNDS = 8


class _Descent(NamedTuple):
    weights: Doubles
    beta: Doubles
    norms: Doubles
    order: Indexes
    """The active rows come first."""
    seed: Indexes


def solve_hinge(design: Design, loss: Hinge, limits: Limits) -> Outcome:
    smooth, narrow = bool(loss.softness.any()), hessian_price(design, 1.0) <= _CHEAP_HESSIAN
    point, multipliers, steps = np.zeros((design.width, 1)), np.zeros((design.size, 1)), 0
    if not (smooth and (narrow or np.mean(design.norms / loss.softness) > _STIFFEST_FOR_COORDINATES)):
        # Each round has to cut the gap by this factor, or Newton's method is likely to be quicker.
        outcome = _descend(design, loss, multipliers, 0.3 if narrow or smooth else 0.85, limits)
        if outcome.stop != "stalled":
            return outcome
        point, steps = outcome.point, outcome.steps
    limits = limits._replace(max_steps=limits.max_steps - steps)
    if smooth:
        functions = LinearFunctions(design)
        outcome = minimise(functions, loss, point, functions.excess, limits)
    else:
        outcome = method_of_multipliers(design, loss, point, multipliers, limits)
    return outcome._replace(steps=steps + outcome.steps)


def method_of_multipliers(
    design: Design, loss: Hinge | MulticlassHinge, point: Doubles, multipliers: Doubles, limits: Limits
) -> Outcome:
    """Each round minimises the loss with its corners rounded about the last multipliers, and then narrows them."""
    functions, scores, steps, idle = LinearFunctions(design), design.scores(point), 0, 0
    objective, gap = _objective_and_gap(loss, point, scores, multipliers, design.combine(multipliers))
    first_width = width = float(np.abs(loss.target.reshape(scores.shape) - scores).mean()) or 1.0
    lowest_gap = gap
    while gap > limits.tolerance and steps < limits.max_steps and idle < _IDLE_ROUNDS:
        smoothed = loss.smoothed(multipliers, width)
        inner = limits._replace(tolerance=max(gap / 30, limits.tolerance / 4), max_steps=limits.max_steps - steps)
        outcome = minimise(functions, smoothed, point, functions.duality_gap, inner)
        point, scores, steps = outcome.point, design.scores(outcome.point), steps + max(1, outcome.steps)
        multipliers = smoothed.multipliers(scores)
        objective, gap = _objective_and_gap(loss, point, scores, multipliers, design.combine(multipliers))
        idle, lowest_gap = 0 if gap < 0.9 * lowest_gap else idle + 1, min(gap, lowest_gap)
        width = max(width / 4, _NARROWEST_CORNER * first_width)
    if gap <= limits.tolerance:
        return Outcome(point, objective, gap, steps, "converged")
    return Outcome(point, objective, gap, steps, "max_iter" if steps >= limits.max_steps else "stalled")


def _objective_and_gap(
    loss: Hinge | MulticlassHinge, point: Doubles, scores: Doubles, multipliers: Doubles, combined: Doubles
) -> tuple[float, float]:
    """`combined` is Σ multiplier · row, which the point equals at the optimum."""
    value = loss.value(scores)
    objective = float(np.vdot(point, point)) / 2 + value
    gap = value - loss.bound(multipliers, scores) + float(np.square(point - combined).sum()) / 2
    return objective, max(0.0, gap / objective) if objective > 0 else 0.0


def _descend(design: Design, loss: Hinge, multipliers: Doubles, slowest_rate: float, limits: Limits) -> Outcome:
    """Rounds of coordinate descent, which fill in `multipliers`. It stalls if they are slower than the given rate."""
    point, size = np.zeros((design.width, 1)), design.size
    descent = _Descent(point[:, 0], multipliers[:, 0], design.norms, np.arange(size), np.zeros(1, np.int64))
    visits = max(size, min(_PASSES_PER_ROUND * size, _VALUES_BETWEEN_INTERRUPTS * size // design.value_count))
    gaps, violation = [math.inf] * 3, math.inf
    for steps in range(1, limits.max_steps + 1):
        raise_if_cancelled()
        violation = _visit_rows(design.rows, loss, descent, max(visits, 2000), violation)
        objective, gap = _objective_and_gap(loss, point, design.scores(point), multipliers, point)
        if gap <= limits.tolerance:
            return Outcome(point, objective, gap, steps, "converged")
        if steps < limits.max_steps and gap > min(slowest_rate**3 * gaps[-3], 1 if steps > 1 else math.inf):
            return Outcome(point, objective, gap, steps, "stalled")
        gaps.append(gap)
    return Outcome(point, objective, gap, steps, "max_iter")


@helper
def shuffle(order: Indexes, count: int, seed: Indexes) -> None:
    """Shuffle order[:count], by Fisher and Yates with Knuth's 64-bit linear congruential generator."""
    state = np.uint64(seed[0])
    for place in range(count - 1, 0, -1):
        state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        other = ((state >> np.uint64(32)) * np.uint64(place + 1)) >> np.uint64(32)
        order[place], order[other] = order[other], order[place]
    seed[0] = state


@compiled_sums
def _visit_rows(rows: Rows, loss: Hinge, descent: _Descent, visits: int, violation: float) -> float:
    """Maximise the dual in one multiplier at a time, and return the last pass's largest violation.

    A row is dropped for the rest of the round if a change of that size to its score would not move its multiplier.
    """
    weights, beta, norms, order, seed = descent
    active = len(order)
    while visits > 0 and active and violation:
        shuffle(order, active, seed)
        visits, reach, violation, kept = visits - active, violation, 0.0, 0
        for place in range(active):
            row = order[place]
            softness = norms[row] + loss.softness[row]
            pull = loss.target[row] - row_dot(rows, row, weights) + norms[row] * beta[row]
            best = best_multiplier(loss, row, pull, softness)
            if best != beta[row]:
                add_row(rows, row, best - beta[row], weights)
                violation, beta[row] = max(violation, abs(best - beta[row]) * softness), best
            elif best_multiplier(loss, row, pull - reach, softness) == best_multiplier(
                loss, row, pull + reach, softness
            ):
                continue
            order[place], order[kept], kept = order[kept], row, kept + 1
        active = kept
    return violation or math.inf
