"""Sequential minimal optimisation on a working set whose kernel block is in memory.

Each step raises the variable i with the largest gradient and lowers the partner j that gains most by a second-order
estimate, (gᵢ − gⱼ)² / (Kᵢᵢ + Kⱼⱼ − 2 Kᵢⱼ): the rule of Fan, Chen and Lin. Groups take turns.
"""

from typing import NamedTuple

import numpy as np

from widemargin.kernels.matrix import Floats
from widemargin.runtime.aligned import aligned_empty
from widemargin.runtime.compiler import compiled, compiled_briefly, helper
from widemargin.runtime.simd import (
    filled,
    lane_count,
    lane_numbers,
    larger,
    largest_lane,
    load,
    multiply_add,
    store,
    where_greater,
)
from widemargin.solvers.smo.momentum import extrapolate, momentum_from
from widemargin.solvers.smo.moves import move, position_of_largest
from widemargin.solvers.smo.problem import Subproblem


class _Lanes(NamedTuple):
    """The working set in the block's precision, padded as its rows are."""

    gradient: Floats
    diagonal: Floats
    can_rise: Floats
    can_fall: Floats
    """Flat [group, variable]: 0 where the move is open, and −∞ where it is not or the group is another."""


@helper
def _update_and_lead(block: Floats, state: _Lanes, i: int, j: int, step: float, group: int) -> tuple[int, float]:
    """Apply a step to the gradients, and find the group's largest gradient that can rise."""
    size, lanes = block.shape[1], lane_count(block)
    best, best_at, at = filled(block, -np.inf), filled(block, 0), lane_numbers(block)
    for t in range(0, size, lanes):
        change = load(block, j * size + t) - load(block, i * size + t)
        gradient = multiply_add(change, step, load(state.gradient, t))
        store(state.gradient, t, gradient)
        candidate = gradient + load(state.can_rise, group * size + t)
        best_at = where_greater(candidate, best, at, best_at)
        best = larger(candidate, best)
        at = at + lanes
    return position_of_largest(best, best_at), largest_lane(best)


@helper
def _partner(block: Floats, state: _Lanes, i: int, top: float, flattest: float, group: int) -> tuple[int, float]:
    """The best variable to lower against i, and the group's gap."""
    size, lanes = block.shape[1], lane_count(block)
    best, best_at, at, widest = filled(block, 0), filled(block, 0), lane_numbers(block), filled(block, 0)
    own = state.diagonal[i]
    for t in range(0, size, lanes):
        slope = larger(top - load(state.gradient, t) + load(state.can_fall, group * size + t), 0)
        curvature = larger(multiply_add(load(block, i * size + t), -2, load(state.diagonal, t) + own), flattest)
        gain = slope * slope / curvature
        best_at = where_greater(gain, best, at, best_at)
        best, widest = larger(gain, best), larger(slope, widest)
        at = at + lanes
    return position_of_largest(best, best_at), largest_lane(widest)


@helper
def _note_freedom(state: _Lanes, problem: Subproblem, t: int) -> None:
    place = problem.group[t] * len(state.gradient) + t
    state.can_rise[place] = 0 if problem.beta[t] < problem.upper[t] else -np.inf
    state.can_fall[place] = 0 if problem.beta[t] > problem.lower[t] else -np.inf


@compiled_briefly
def step_budget(size: int) -> int:
    """A working set that needs more steps than this is ill-conditioned, or would keep Ctrl-C waiting."""
    return min(40 * max(size, 64), 1 + 200_000_000 // size)


@compiled
def run_smo(
    block: Floats, problem: Subproblem, gap: float, target: float, max_steps: int, run: int | None
) -> tuple[int, float]:
    """Improve `problem.beta` from `gap` until its gap is below `target`. Return the steps and the objective's gain.

    Momentum is added after every `run` steps. With None, its code is not even compiled.
    """
    size, groups, beta = block.shape[1], problem.group_count, problem.beta
    memory = aligned_empty((2 + 2 * groups) * size, block)
    rise_start, fall_start = 2 * size, (2 + groups) * size
    state = _Lanes(memory[:size], memory[size:rise_start], memory[rise_start:fall_start], memory[fall_start:])
    for t in range(len(memory)):
        memory[t] = 0 if t < rise_start else -np.inf
    for t in range(len(beta)):
        state.gradient[t] = problem.gradient[t] / gap  # In units of the gap, float32 neither underflows nor overflows.
        state.diagonal[t] = block[t, t] + problem.ridge[t]
        _note_freedom(state, problem, t)
    epsilon, least = np.finfo(block.dtype).eps, np.sqrt(np.finfo(block.dtype).tiny)
    if run is not None:
        momentum = momentum_from(problem, state.gradient)

    steps = finished_groups = group = i = j = 0
    step = gained = 0.0
    while steps < max_steps and finished_groups < groups:
        i, top = _update_and_lead(block, state, i, j, step / gap, group)
        if run is not None and step and not steps % run:
            gained, step = gained + extrapolate(block, problem, state.gradient, momentum, gap, run // 2), 0.0
            for t in range(len(beta)):
                _note_freedom(state, problem, t)
            continue
        flattest = epsilon * abs(state.diagonal[i]) + least
        j, group_gap = _partner(block, state, i, top, flattest, group)
        group = group + 1 if group + 1 < groups else 0
        slope = (top - state.gradient[j]) * gap
        if not (group_gap * gap > target and slope > 0):
            finished_groups, step = finished_groups + 1, 0.0
            continue
        curvature = max(np.float64(state.diagonal[i]) + state.diagonal[j] - 2.0 * block[i, j], flattest)
        step = min(slope / curvature, problem.upper[i] - beta[i], beta[j] - problem.lower[j])
        move(problem, i, step)
        move(problem, j, -step)
        if problem.ridge[i] or problem.ridge[j]:
            state.gradient[i] -= problem.ridge[i] * step / gap
            state.gradient[j] += problem.ridge[j] * step / gap
        _note_freedom(state, problem, i)
        _note_freedom(state, problem, j)
        steps, finished_groups, gained = steps + 1, 0, gained + step * (slope - step * curvature / 2)
    return steps, gained
