"""Dual coordinate descent for linear SVMs: maximise the dual in one row's multiplier at a time."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from widemargin.kernels.matrix import Doubles, Indexes
from widemargin.runtime.compiler import compiled_sums, helper
from widemargin.runtime.prefetch import LOOKAHEAD, prefetch
from widemargin.solvers.linear.design import Design
from widemargin.solvers.linear.design_rows import DesignRows, add_row, prefetch_row, row_dot
from widemargin.solvers.options import Options
from widemargin.solvers.policy import FEWEST_VISITS, PASSES_PER_ROUND, SCORE_REACH
from widemargin.solvers.result import Result
from widemargin.solvers.smooth.losses import Hinge, MulticlassHinge, best_multiplier, to_best_multipliers

_VISIT_OVERHEAD = 2  # What a visit to a row costs, in scores.
_ROUNDING = 1e-14  # A smaller change to a score is noise.
_VALUES_BETWEEN_INTERRUPTS = 200_000_000  # About a tenth of a second.

type Numbers = NDArray[np.uint32]
"""Numba tests a signed index for a count from the end, every time that it is used."""


class _Descent(NamedTuple):
    weights: Doubles
    """Outputs × features."""
    beta: Doubles
    norms: Doubles
    scores: Doubles
    """As they were when last computed."""
    seed: Indexes
    moves: Doubles
    """Each multiplier's last change."""


class _Lists(NamedTuple):
    classes: Numbers
    """Rows × outputs. The classes that contend for a row come first."""
    sizes: Indexes
    room: Doubles
    """Two lines in which to work on one row."""


def descend(
    design: Design, loss: Hinge | MulticlassHinge, multipliers: Doubles, patience: int, options: Options
) -> Result:
    """Improve feasible `multipliers`. It stalls if, at its pace, it would need more than `patience` further rounds."""
    (size, outputs), seed = multipliers.shape, np.zeros(1, np.int64)
    weights = np.zeros((outputs, design.width))
    if multipliers.any():
        weights += design.rmatmat(multipliers).T
    scores = design.scores(weights.T)
    descent = _Descent(weights, multipliers, design.norms, scores, seed, np.zeros_like(multipliers))
    point, affordable = descent.weights.T, _VALUES_BETWEEN_INTERRUPTS * size // (design.value_count * outputs)
    visits = max(size, FEWEST_VISITS, min(PASSES_PER_ROUND * size, affordable))
    # The gap is about the square of the violations with a smooth loss, and in proportion to them with kinks.
    power = 0.5 if loss.smoothing.any() else 1.0
    best, lowest, gaps, momentum, window = point, math.inf, [1.0], 0.0, 1 + patience // 30
    violation, goal = math.inf, np.abs(loss.target).mean() * options.tolerance**power
    for steps in range(1, options.max_steps + 1):
        options.report(steps - 1, gaps[-1], size)
        if isinstance(loss, Hinge):
            violation = _visit_rows(design.rows, loss, descent, visits, violation, goal, momentum)
        else:
            violation = _visit_rows_by_class(design.rows, loss, descent, visits, violation, goal, momentum)
        scores[:] = design.scores(point)
        objective, gap = objective_and_gap(loss, point, scores, multipliers, point)
        if objective < lowest:
            best, lowest = point.copy(order="K"), objective
        else:  # The dual rises steadily, but the objective jumps about.
            gap = max(0.0, 1 - (1 - gap) * objective / lowest)
        if gap <= options.tolerance:
            return Result(best, gap, steps, "converged", lowest, multipliers)
        recent = gaps[-window:]
        pace = min(1.0, gap / recent[0]) ** (1 / len(recent))
        if gap * pace**patience > options.tolerance and window <= steps < options.max_steps:
            return Result(best, gap, steps, "stalled", lowest, multipliers)
        gaps.append(gap)
        momentum = options.policy.momentum(pace)
        goal = 0.7 * violation * (options.tolerance / gap) ** power
    return Result(best, gap, steps, "max_iter", lowest, multipliers)


def objective_and_gap(
    loss: Hinge | MulticlassHinge, point: Doubles, scores: Doubles, multipliers: Doubles, combined: Doubles
) -> tuple[float, float]:
    """`combined` is Σ multiplier · row, which the point equals at the optimum."""
    value = loss.value(scores)
    objective = float(np.vdot(point, point)) / 2 + value
    gap = value - loss.bound(multipliers, scores) + float(np.square(point - combined).sum()) / 2
    return objective, min(1.0, max(0.0, gap / objective)) if objective > 0 else 0.0


@helper
def shuffle(order: Indexes | Numbers, seed: Indexes) -> None:
    """Fisher and Yates's shuffle, with Knuth's 64-bit linear congruential generator."""
    state = np.uint64(seed[0])
    for place in range(len(order) - 1, 0, -1):
        state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        other = ((state >> np.uint64(32)) * np.uint64(place + 1)) >> np.uint64(32)
        order[place], order[other] = order[other], order[place]
    seed[0] = state


@helper
def _is_settled(loss: Hinge, row: int, residual: float, smoothing: float, beta: float, reach: float) -> bool:
    """Whether the row's multiplier would stay as it is, were its score to move by `reach` either way."""
    lowest, highest = (
        best_multiplier(loss, row, residual - reach, smoothing),
        best_multiplier(loss, row, residual + reach, smoothing),
    )
    return lowest == beta == highest


@compiled_sums
def _visit_rows(
    rows: DesignRows, loss: Hinge, descent: _Descent, visits: int, violation: float, goal: float, momentum: float
) -> float:
    """One round: passes until the largest violation is down to `goal`, or `visits` are spent. Return that violation.

    A row is dropped for the rest of the round once its score is too far from a kink to reach it. A multiplier
    that moves is carried on by `momentum` times its last move, as in the heavy-ball method.
    """
    weights, beta, norms, seed = descent.weights[0], descent.beta.reshape(-1), descent.norms, descent.seed
    active, count, moves, ascent = np.empty(len(beta), np.uint32), 0, descent.moves.reshape(-1), 0.0
    for row in range(len(beta)):
        residual = loss.target[row] - descent.scores[row, 0] + norms[row] * beta[row]
        active[count] = row
        count += not _is_settled(
            loss, row, residual, norms[row] + loss.smoothing[row], beta[row], SCORE_REACH * violation
        )
    while visits > 0 and count:
        shuffle(active[:count], seed)
        visits, reach, violation, kept = visits - count, SCORE_REACH * violation, 0.0, 0
        # Momentum stops if it has lost ground, and for the last passes, after which the objective is measured.
        momentum, ascent = momentum * (ascent >= 0 and visits > count), 0.0
        for place in range(count):
            row, later = active[place], active[min(place + 2 * LOOKAHEAD, count - 1)]
            prefetch_row(rows, active[min(place + LOOKAHEAD, count - 1)], later)
            for values in (loss.target, loss.lower, loss.upper, loss.smoothing, norms, beta, moves):
                prefetch(values, later)
            smoothing = norms[row] + loss.smoothing[row]
            residual = loss.target[row] - row_dot(rows, row, weights) + norms[row] * beta[row]
            best = best_multiplier(loss, row, residual, smoothing)
            if best != beta[row]:
                violation = max(violation, abs(best - beta[row]) * smoothing)
                best = best_multiplier(loss, row, residual + momentum * moves[row] * smoothing, smoothing)
                add_row(rows, row, best - beta[row], weights)
                ascent += (best - beta[row]) * (residual - smoothing * (best + beta[row]) / 2)
                ascent -= loss.epsilon * (abs(best) - abs(beta[row]))
            moves[row], beta[row] = best - beta[row], best
            if not moves[row] and _is_settled(loss, row, residual, smoothing, best, reach):
                continue
            active[kept], kept = row, kept + 1
        count = kept
        if violation <= goal:
            break
    return violation


@helper
def _keep_contenders(loss: MulticlassHinge, descent: _Descent, row: int, reach: float, classes: Numbers) -> int:
    """Keep the row's own class and those that a move of the scores by `reach` could free. Count 0 if it is settled."""
    beta, scores, level, count, near = descent.beta, descent.scores, -math.inf, 0, 0
    for output in classes:
        if beta[row, output] < loss.upper[row, output]:
            level = max(level, loss.target[row, output] - scores[row, output])
    for output in classes:
        is_near = loss.target[row, output] - scores[row, output] <= level + reach
        classes[count] = output
        count, near = count + (is_near | (loss.upper[row, output] > 0)), near + is_near
    return count if near > 1 else 0


@helper
def _visit_classes(
    rows: DesignRows,
    loss: MulticlassHinge,
    descent: _Descent,
    row: int,
    classes: Numbers,
    momentum: float,
    room: Doubles,
) -> tuple[float, float]:
    """Move the row's multipliers for these classes. Return their largest violation, and how far the dual rose."""
    weights, beta, norms, scores, _, moves = descent
    best, upper, norm = room[0, : len(classes)], room[1, : len(classes)], norms[row]
    for slot, output in enumerate(classes):
        scores[row, output], upper[slot] = row_dot(rows, row, weights[output]), loss.upper[row, output]
        carried = beta[row, output] + momentum * moves[row, output]
        best[slot] = loss.target[row, output] - scores[row, output] + norm * carried
    # An empty row moves no weight, so its best multipliers are those of any short enough row.
    to_best_multipliers(best, upper, norm or 0.25 / upper.sum())
    violation, ascent = 0.0, 0.0
    for slot, output in enumerate(classes):
        change = moves[row, output] = best[slot] - beta[row, output]
        if abs(change) * norm > _ROUNDING or not norm:
            add_row(rows, row, change, weights[output])
            beta[row, output], violation = best[slot], max(violation, abs(change) * norm)
            ascent += change * (loss.target[row, output] - scores[row, output] - norm * change / 2)
    return violation, ascent


@helper
def _pass_by_class(
    rows: DesignRows,
    loss: MulticlassHinge,
    descent: _Descent,
    active: Numbers,
    lists: _Lists,
    reach: float,
    momentum: float,
) -> tuple[int, int, float, float]:
    """Return how many rows stay active and how many scores they took, and the rest as `_visit_classes` does."""
    kept, scored, violation, ascent, last = 0, 0, 0.0, 0.0, len(active) - 1
    for place, row in enumerate(active):
        prefetch_row(rows, active[min(place + LOOKAHEAD, last)], active[min(place + 2 * LOOKAHEAD, last)])
        classes = lists.classes[row, : lists.sizes[row]]
        largest, rise = _visit_classes(rows, loss, descent, row, classes, momentum, lists.room)
        lists.sizes[row] = _keep_contenders(loss, descent, row, reach, classes)
        active[kept], kept, scored = row, kept + (lists.sizes[row] > 0), scored + len(classes) + _VISIT_OVERHEAD
        violation, ascent = max(violation, largest), ascent + rise
    return kept, scored, violation, ascent


@compiled_sums
def _visit_rows_by_class(
    rows: DesignRows,
    loss: MulticlassHinge,
    descent: _Descent,
    visits: int,
    violation: float,
    goal: float,
    momentum: float,
) -> float:
    """The same with one multiplier for each class. A visit scores only the classes that still contend for the row."""
    size, outputs = descent.beta.shape
    lists = _Lists(np.empty((size, outputs), np.uint32), np.empty(size, np.int64), np.empty((2, outputs)))
    active, count, budget, ascent = np.empty(size, np.uint32), 0, visits * outputs, 0.0
    for row in range(size):
        for output in range(outputs):
            lists.classes[row, output] = output
        lists.sizes[row] = _keep_contenders(loss, descent, row, SCORE_REACH * violation, lists.classes[row])
        active[count], count = row, count + (lists.sizes[row] > 0)
    while budget > 0 and count:
        shuffle(active[:count], descent.seed)
        reach, momentum = SCORE_REACH * violation, momentum * (ascent >= 0 and budget > count * outputs)
        count, scored, violation, ascent = _pass_by_class(rows, loss, descent, active[:count], lists, reach, momentum)
        budget -= scored
        if violation <= goal:
            break
    return violation
