"""Linear SVMs: minimise ½ ‖w‖² + loss, to a duality gap that is a stated share of the objective.

Dual coordinate descent is the fastest method while rows are nearly orthogonal, as in text. Where it is slow, Newton's
method takes over: directly for a squared loss, and for a loss with corners inside the method of multipliers.
"""

import numpy as np

from widemargin.kernels.matrix import Doubles
from widemargin.optimize.relatives.coordinates import descend, objective_and_gap
from widemargin.optimize.relatives.design import Design
from widemargin.optimize.relatives.linear_functions import LinearFunctions, hessian_price
from widemargin.optimize.relatives.losses import Hinge, MulticlassHinge
from widemargin.optimize.relatives.outcome import Limits, Outcome
from widemargin.optimize.relatives.primal import minimise

_CHEAP_HESSIAN = 30
_STIFFEST_FOR_COORDINATES = 30
_ROUNDS_FOR_NEWTON, _ROUNDS_FOR_WIDE_MULTIPLIERS = 10, 100  # What each costs, in rounds of coordinate descent.
_NARROWEST_CORNER = 1e-6
_FAR_GAP, _FIRST_STIFFNESS = 0.9, 1000
_IDLE_ROUNDS = 8


def solve_hinge(design: Design, loss: Hinge | MulticlassHinge, limits: Limits) -> Outcome:
    outputs, smooth = loss.target.size // design.size, bool(loss.softness.any())
    narrow = outputs == 1 and hessian_price(design, 1.0) <= _CHEAP_HESSIAN
    point, multipliers, steps = np.zeros((design.width, outputs)), np.zeros((design.size, outputs)), 0
    if not (smooth and (narrow or np.mean(design.norms / loss.softness) > _STIFFEST_FOR_COORDINATES)):
        patience = _ROUNDS_FOR_NEWTON if narrow or smooth else _ROUNDS_FOR_WIDE_MULTIPLIERS
        outcome = descend(design, loss, multipliers, patience, limits)
        if outcome.stop != "stalled":
            return outcome
        point, steps = np.ascontiguousarray(outcome.point), outcome.steps
    limits = limits._replace(max_steps=limits.max_steps - steps)
    if smooth:
        functions = LinearFunctions(design)
        outcome = minimise(functions, loss, point, functions.excess, limits)
    else:
        outcome = _method_of_multipliers(design, loss, point, multipliers, limits)
    return outcome._replace(steps=steps + outcome.steps)


def _method_of_multipliers(
    design: Design, loss: Hinge | MulticlassHinge, point: Doubles, multipliers: Doubles, limits: Limits
) -> Outcome:
    """Each round minimises the loss with its corners rounded about the last multipliers, and then narrows them."""
    functions, scores, steps, idle = LinearFunctions(design), design.scores(point), 0, 0
    objective, gap = objective_and_gap(loss, point, scores, multipliers, design.combine(multipliers))
    width = float(np.abs(loss.target.reshape(scores.shape) - scores).mean()) or 1.0
    narrowest, lowest_gap = _NARROWEST_CORNER * width, gap
    if gap > _FAR_GAP:  # Far from the optimum, Newton's method crosses stiff corners only a few at a time.
        costs = loss.upper.reshape(design.size, -1).sum(axis=1)
        width *= max(1.0, float(np.mean(costs * design.norms)) / _FIRST_STIFFNESS)
    while gap > limits.tolerance and steps < limits.max_steps and idle < _IDLE_ROUNDS:
        smoothed = loss.smoothed(multipliers, width)
        inner = limits._replace(tolerance=max(gap / 30, limits.tolerance / 4), max_steps=limits.max_steps - steps)
        outcome = minimise(functions, smoothed, point, functions.duality_gap, inner)
        point, scores, steps = outcome.point, design.scores(outcome.point), steps + max(1, outcome.steps)
        if outcome.stop == "stalled":  # A narrow corner magnifies the scores' rounding errors in the multipliers.
            narrowest = 16 * width
        assert outcome.multipliers is not None
        multipliers = outcome.multipliers
        objective, gap = objective_and_gap(loss, point, scores, multipliers, design.combine(multipliers))
        idle, lowest_gap = 0 if gap < 0.9 * lowest_gap else idle + (width <= narrowest), min(gap, lowest_gap)
        width = max(width / 4, narrowest)
    if gap <= limits.tolerance:
        return Outcome(point, objective, gap, steps, "converged")
    return Outcome(point, objective, gap, steps, "max_iter" if steps >= limits.max_steps else "stalled")
