"""Dual coordinate descent for linear SVMs: maximise the dual in one row's multiplier at a time."""

import math
from typing import NamedTuple

import numpy as np

from widemargin.kernels.compiler import compiled_sums, helper
from widemargin.kernels.matrix import Doubles, Indexes
from widemargin.kernels.threads import raise_if_cancelled
from widemargin.optimize.relatives.design import Design
from widemargin.optimize.relatives.design_rows import Rows, add_row, prefetch_row, row_dot
from widemargin.optimize.relatives.losses import Hinge, MulticlassHinge, best_multiplier, to_best_multipliers
from widemargin.optimize.relatives.outcome import Limits, Outcome
from widemargin.optimize.relatives.prefetch import LOOKAHEAD, prefetch

_PASSES_PER_ROUND = 6
_FEWEST_VISITS = 2000
_ROUNDING = 1e-14
_VALUES_BETWEEN_INTERRUPTS = 200_000_000


class _Descent(NamedTuple):
    weights: Doubles
    """Outputs × features."""
    beta: Doubles
    norms: Doubles
    scores: Doubles
    """As they were when the round began."""
    seed: Indexes


def descend(
    design: Design, loss: Hinge | MulticlassHinge, multipliers: Doubles, patience: int, limits: Limits
) -> Outcome:
    """Fill in `multipliers`. It stalls if, at its latest pace, it would need more than `patience` further rounds."""
    (size, outputs), scores = multipliers.shape, np.zeros_like(multipliers)
    descent = _Descent(np.zeros((outputs, design.width)), multipliers, design.norms, scores, np.zeros(1, np.int64))
    point, affordable = descent.weights.T, _VALUES_BETWEEN_INTERRUPTS * size // (design.value_count * outputs)
    visits = max(size, _FEWEST_VISITS, min(_PASSES_PER_ROUND * size, affordable))
    # The gap is about the square of the violations with a smooth loss, and in proportion to them with corners.
    power = 0.5 if loss.softness.any() else 1.0
    gaps: list[float] = []
    violation, goal = math.inf, np.abs(loss.target).mean() * limits.tolerance**power
    for steps in range(1, limits.max_steps + 1):
        raise_if_cancelled()
        if isinstance(loss, Hinge):
            violation = _visit_rows(design.rows, loss, descent, visits, violation, goal)
        else:
            violation = _visit_rows_by_class(design.rows, loss, descent, visits, goal)
        scores[:] = design.scores(point)
        objective, gap = objective_and_gap(loss, point, scores, multipliers, point)
        if gap <= limits.tolerance:
            return Outcome(point, objective, gap, steps, "converged")
        recent = gaps[-1 - patience // 20 :]
        pace = min(1.0, gap / recent[0]) ** (1 / len(recent)) if recent else 0.0
        if gap * pace**patience > limits.tolerance and steps < limits.max_steps:
            return Outcome(point, objective, gap, steps, "stalled")
        gaps.append(gap)
        goal = 0.7 * violation * (limits.tolerance / gap) ** power
    return Outcome(point, objective, gap, steps, "max_iter")


def objective_and_gap(
    loss: Hinge | MulticlassHinge, point: Doubles, scores: Doubles, multipliers: Doubles, combined: Doubles
) -> tuple[float, float]:
    """`combined` is Σ multiplier · row, which the point equals at the optimum."""
    value = loss.value(scores)
    objective = float(np.vdot(point, point)) / 2 + value
    gap = value - loss.bound(multipliers, scores) + float(np.square(point - combined).sum()) / 2
    return objective, min(1.0, max(0.0, gap / objective)) if objective > 0 else 0.0


@helper
def shuffle(order: Indexes, seed: Indexes) -> None:
    """Fisher and Yates's shuffle, with Knuth's 64-bit linear congruential generator."""
    state = np.uint64(seed[0])
    for place in range(len(order) - 1, 0, -1):
        state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        other = ((state >> np.uint64(32)) * np.uint64(place + 1)) >> np.uint64(32)
        order[place], order[other] = order[other], order[place]
    seed[0] = state


@helper
def _is_settled(loss: Hinge, row: int, pull: float, softness: float, beta: float, reach: float) -> bool:
    """Whether the row's multiplier would stay as it is, were its score to move by `reach` either way."""
    lowest, highest = (
        best_multiplier(loss, row, pull - reach, softness),
        best_multiplier(loss, row, pull + reach, softness),
    )
    return lowest == beta == highest


@compiled_sums
def _visit_rows(rows: Rows, loss: Hinge, descent: _Descent, visits: int, violation: float, goal: float) -> float:
    """One round: passes until the largest violation is down to `goal`, or `visits` are spent. Return that violation.

    A row is dropped for the rest of the round once the last pass's violation could not unsettle it.
    """
    weights, beta, norms, seed = descent.weights[0], descent.beta.reshape(-1), descent.norms, descent.seed
    active, count = np.arange(len(beta)), 0
    for row in range(len(beta)):
        pull = loss.target[row] - descent.scores[row, 0] + norms[row] * beta[row]
        active[count] = row
        count += not _is_settled(loss, row, pull, norms[row] + loss.softness[row], beta[row], violation)
    while visits > 0 and count:
        shuffle(active[:count], seed)
        visits, reach, violation, kept = visits - count, violation, 0.0, 0
        for place in range(count):
            row, later = active[place], active[min(place + 2 * LOOKAHEAD, count - 1)]
            prefetch_row(rows, active[min(place + LOOKAHEAD, count - 1)], later)
            for values in (loss.target, loss.lower, loss.upper, loss.softness, norms, beta):
                prefetch(values, later)
            softness = norms[row] + loss.softness[row]
            pull = loss.target[row] - row_dot(rows, row, weights) + norms[row] * beta[row]
            best = best_multiplier(loss, row, pull, softness)
            if best != beta[row]:
                add_row(rows, row, best - beta[row], weights)
                violation, beta[row] = max(violation, abs(best - beta[row]) * softness), best
            elif _is_settled(loss, row, pull, softness, best, reach):
                continue
            active[kept], kept = row, kept + 1
        count = kept
        if violation <= goal:
            break
    return violation


@compiled_sums
def _visit_rows_by_class(rows: Rows, loss: MulticlassHinge, descent: _Descent, visits: int, goal: float) -> float:
    """The same with one multiplier for each class. A row that a visit leaves alone is dropped for the round."""
    weights, beta, norms, _, seed = descent
    active, best, violation = np.arange(len(beta)), np.empty(len(weights)), 0.0
    count = len(active)
    while visits > 0 and count:
        shuffle(active[:count], seed)
        visits, violation, kept = visits - count, 0.0, 0
        for row in active[:count]:
            for output in range(len(best)):
                score = row_dot(rows, row, weights[output])
                best[output] = loss.target[row, output] - score + norms[row] * beta[row, output]
            # An empty row moves no weight, so its best multipliers are those of any short enough row.
            to_best_multipliers(best, loss.upper[row], norms[row] or 0.25 / loss.upper[row].sum())
            largest = 0.0
            for output in range(len(best)):
                change = best[output] - beta[row, output]
                if abs(change) * norms[row] > _ROUNDING or not norms[row]:
                    add_row(rows, row, change, weights[output])
                    beta[row, output], largest = best[output], max(largest, abs(change) * norms[row])
            active[kept], kept, violation = row, kept + (largest > 0), max(violation, largest)
        count = kept
        if violation <= goal:
            break
    return violation
