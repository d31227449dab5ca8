"""Choosing the variables to optimise next: the worst violators on each side, beside the last round's free variables."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from widemargin.kernels.matrix import Doubles, Indexes, distinct
from widemargin.runtime.compiler import compiled, compiled_briefly, helper
from widemargin.solvers.options import Options
from widemargin.solvers.policy import IDLE_SHARE, KEPT_SHARE, LARGEST_WORKING_SET, LEAD_SETS
from widemargin.solvers.smo.passes import select_by_slice
from widemargin.solvers.smo.problem import Problem, Subproblem
from widemargin.solvers.smo.row_cache import RowCache

_BINS = 512  # Of violations. Which of one bin's variables are taken hardly matters.


class Extremes(NamedTuple):
    """For each group, the largest gradient that can rise and the smallest that can fall."""

    highest: Doubles
    lowest: Doubles
    holders: Indexes
    """The variables that have those gradients."""
    gap: float


class Selector:
    def __init__(self, problem: Problem, cache: RowCache, options: Options) -> None:
        self._problem, self._operator, self._options = problem, cache.operator, options
        self._rounds, self._newest_first = 0, np.empty(0, np.int64)
        self._is_crowded = self._draws_at_random = False
        # With one variable to a row, SMO can work on a whole matrix where it lies.
        is_held_in_place = cache.holds_all and len(problem.slot) == len(problem.rows)
        self.size = options.policy.first_working_set(cache.operator, len(problem.slot), is_held_in_place)

    def note_round(self, steps: int, was_slow: bool, moved_share: float, active: int) -> None:
        # A random working set moves few variables once few violate, so it is not followed by another.
        self._draws_at_random = moved_share < IDLE_SHARE and not self._draws_at_random
        if self._is_crowded and self.size < active:
            self.size = self._options.policy.crowded_working_set(self.size, steps, active)
        if was_slow:  # Each step passes over the whole working set, so a large one does not suit many steps.
            self.size = min(self.size, LARGEST_WORKING_SET)

    def choose(self, beta: Doubles, scores: Doubles, active: Indexes, extremes: Extremes) -> Indexes:
        """The next working set, in ascending order."""
        if len(active) <= self.size:
            return active
        policy, operator = self._options.policy, self._operator
        discount = policy.violation_discount(operator, self._is_crowded)
        drawn = policy.random_share(operator, self._draws_at_random) * self.size / len(active)
        members, self._newest_first, self._is_crowded = self._worst(
            self.size, beta, scores, active, extremes, discount, drawn
        )
        return members

    def candidates(self, beta: Doubles, scores: Doubles, active: Indexes, extremes: Extremes) -> Indexes:
        """The variables that the next working set is likely to want, which include the last one's free ones."""
        return self._worst(LEAD_SETS * self.size, beta, scores, active, extremes, 0.0, 0.0)[0]

    def last_free(self, beta: Doubles) -> Indexes:
        """The last working set's free variables, which the next may keep."""
        return self._free(beta, self._newest_first)

    def crowding(self, beta: Doubles, sample: Indexes) -> float:
        """The share of a sample that is free, if free variables crowded the last working set, and otherwise 0."""
        return len(self._free(beta, sample)) / max(1, len(sample)) if self._is_crowded else 0.0

    def _free(self, beta: Doubles, some: Indexes) -> Indexes:
        return some[(self._problem.lower[some] < beta[some]) & (beta[some] < self._problem.upper[some])]

    def _worst(
        self,
        size: int,
        beta: Doubles,
        scores: Doubles,
        active: Indexes,
        extremes: Extremes,
        discount: float,
        drawn: float,
    ) -> tuple[Indexes, Indexes, bool]:
        last, self._rounds = self._newest_first, self._rounds + 1
        choose_from = partial(_choose, self._problem, beta, scores, extremes, size, discount, drawn, self._rounds)
        if self._options.policy.passes_in_parallel(len(active)):  # The best of all are among the best of each slice.
            best = select_by_slice(lambda some: choose_from(some, last[:0])[0], active, self._options.threads)
            active = distinct(np.sort(np.concatenate([best, self.last_free(beta)])))
        return choose_from(active, last)


def find_extremes(problem: Problem, beta: Doubles, scores: Doubles, variables: Indexes, options: Options) -> Extremes:
    among = partial(extremes_among, problem, beta, scores)
    if options.policy.passes_in_parallel(len(variables)):
        variables = select_by_slice(lambda some: among(some)[2], variables, options.threads)
    return Extremes(*among(variables))


@compiled
def extremes_among(
    problem: Problem, beta: Doubles, scores: Doubles, variables: Indexes
) -> tuple[Doubles, Doubles, Indexes, float]:
    groups = len(problem.totals)
    highest, lowest, holders, gap = np.empty(groups), np.empty(groups), np.empty(2 * groups, np.int64), 0.0
    for group in range(groups):
        high, low, high_at, low_at = -np.inf, np.inf, variables[0], variables[0]
        for position in range(len(variables)):
            t = np.uint64(variables[position])
            gradient = problem.linear_term[t] - scores[np.uint64(problem.slot[t])]
            member = groups == 1 or problem.group[t] == group
            rises = (gradient > high) & (beta[t] < problem.upper[t])
            falls = (gradient < low) & (beta[t] > problem.lower[t])
            if (rises | falls) & member:  # Seldom, so the next variable need not wait for this one.
                high, high_at = (gradient, variables[position]) if rises else (high, high_at)
                low, low_at = (gradient, variables[position]) if falls else (low, low_at)
        highest[group], lowest[group], holders[2 * group], holders[2 * group + 1] = high, low, high_at, low_at
        gap = max(gap, high - low)
    return highest, lowest, holders, gap


@compiled
def find_biases(
    problem: Problem, beta: Doubles, scores: Doubles, variables: Indexes, extremes: Extremes, out: Doubles
) -> None:
    """The mean gradient of each group's free variables or, with none, the middle of the range that is optimal."""
    for group in range(len(problem.totals)):
        total, count = 0.0, 0
        for t in variables:
            if problem.lower[t] < beta[t] < problem.upper[t] and problem.group[t] == group:
                total, count = total + (problem.linear_term[t] - scores[problem.slot[t]]), count + 1
        if not count:
            for end in (extremes.highest[group], extremes.lowest[group]):
                total, count = (total + end, count + 1) if np.isfinite(end) else (total, count)
        out[group] = total / max(1, count)


@helper
def _chance(variable: Any, seed: int) -> float:
    """A number in [0, 1) that looks random, and depends on nothing but its arguments."""
    bits = (variable + np.uint64(seed << 32)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return float(np.int32(bits >> np.uint64(40))) * 2.0**-24


@helper
def _position(ordered: Indexes, value: int) -> int:
    """A binary search with no branch on the data, so that the processor runs several at once."""
    low, length = 0, len(ordered)
    while length > 1:
        half = length >> 1
        low, length = low + half * (ordered[np.uint64(low + half)] <= value), length - half
    return low


@compiled
def _choose(
    problem: Problem,
    beta: Doubles,
    scores: Doubles,
    extremes: Extremes,
    size: int,
    discount: float,
    drawn: float,
    seed: int,
    active: Indexes,
    last: Indexes,
) -> tuple[Indexes, Indexes, bool]:
    """Up to `size` active variables, the same newest first, and whether free variables crowded them.

    A histogram of the violations stands in for sorting them. A share `drawn` of the violators counts as the worst.
    `last` is the last working set, newest first. Its oldest free variables make way, so that all free ones take turns.
    """
    keys, counts = np.empty(len(active), np.int16), np.zeros(2 * _BINS + 2, np.int64)
    # A key is 0 for no violation, then a bin for rising, a bin for falling, `forced`, and `forced` + 1 if kept.
    forced, bins_per_unit = 2 * _BINS, (_BINS - 2) / extremes.gap
    for position in range(len(active)):
        t = np.uint64(active[position])
        gradient, group = problem.linear_term[t] - scores[np.uint64(problem.slot[t])], np.uint64(problem.group[t])
        # Products stand in for branches, which could not be predicted.
        rise = max(gradient - extremes.lowest[group], 0.0) * (beta[t] < problem.upper[t])
        fall = max(extremes.highest[group] - gradient, 0.0) * (beta[t] > problem.lower[t])
        chance, violation = _chance(t, seed), min(max(rise, fall), extremes.gap)  # Old scores can exceed it.
        rank = max(violation * (1 - discount * chance), extremes.gap * (chance < drawn))
        keys[position] = (int(rank * bins_per_unit) + 1 + _BINS * (fall > rise)) * (violation > 0)

    queue, kept = np.empty(2 * size, np.int64), 0
    for t in last:
        if problem.lower[t] < beta[t] < problem.upper[t] and kept < KEPT_SHARE * size:  # So it is active.
            keys[_position(active, t)], queue[size + 1 + kept], kept = forced + 1, t, kept + 1
    for t in extremes.holders:
        position = _position(active, t)
        if active[position] == t and keys[position] < forced:
            keys[position] = forced
    for position in range(len(active)):
        counts[np.uint64(keys[position])] += 1

    # Each side gets half the room, or what the other leaves. A bin's count becomes positive if all of it is
    # taken, and otherwise minus the number to take, so that only those two bins need a branch below.
    counts[0], room, rising, falling = 0, size - counts[forced] - kept, 0, 0
    for key in range(_BINS):
        rising, falling = rising + counts[key], falling + counts[_BINS + key]
    for side, other in ((0, falling), (1, rising)):
        quota = max(room // 2, room - other)
        for key in range((side + 1) * _BINS - 1, side * _BINS, -1):
            counts[key], quota = -quota if counts[key] > quota else 1, max(0, quota - counts[key])

    chosen, count, queued = np.empty(size + 1, np.int64), np.uint64(0), np.uint64(0)
    for position in range(len(active)):
        own = np.uint64(keys[position])
        is_taken = counts[own] != 0
        if counts[own] < 0:
            counts[own] += 1
        chosen[count] = queue[queued] = active[position]
        count, queued = count + np.uint64(is_taken), queued + np.uint64(is_taken & (own <= forced))
    for k in range(kept):
        queue[np.int64(queued) + k] = queue[size + 1 + k]
    return chosen[:count], queue[:count], kept >= KEPT_SHARE * size


def restrict(
    problem: Problem, beta: Doubles, scores: Doubles, members: Indexes, extremes: Extremes
) -> tuple[Subproblem, Indexes]:
    """The members' subproblem and their slots. Gradients are shifted to near zero, where float32 is finest."""
    values, (groups, slots) = np.empty((5, len(members))), np.empty((2, len(members)), np.int64)
    part = Subproblem(values[0], values[1], values[2], values[3], values[4], groups, len(problem.totals))
    gather(problem, beta, scores, members, extremes, part, slots)
    return part, slots


@compiled_briefly
def gather(
    problem: Problem,
    beta: Doubles,
    scores: Doubles,
    members: Indexes,
    extremes: Extremes,
    part: Subproblem,
    slots: Indexes,
) -> None:
    for k in range(len(members)):
        t = members[k]
        middle = (extremes.highest[problem.group[t]] + extremes.lowest[problem.group[t]]) / 2
        part.gradient[k] = problem.linear_term[t] - scores[problem.slot[t]] - (middle if np.isfinite(middle) else 0.0)
        part.beta[k], part.lower[k], part.upper[k] = beta[t], problem.lower[t], problem.upper[t]
        part.ridge[k] = problem.ridge[t] if len(problem.ridge) else 0.0
        part.group[k], slots[k] = problem.group[t], problem.slot[t]


@compiled_briefly
def adopt(problem: Problem, beta: Doubles, members: Indexes, improved: Doubles) -> tuple[Indexes, Doubles, float]:
    """Write the members' new values. Return the slots that moved, how far each did, and the sum of those squared."""
    slots, changes, count, squares = np.empty(len(members), np.int64), np.empty(len(members)), 0, 0.0
    for k in range(len(members)):
        t = members[k]
        change, slot = improved[k] - beta[t], problem.slot[t]
        if change:
            beta[t], squares = improved[k], squares + change * change
            if len(problem.ridge):
                problem.linear_term[t] -= problem.ridge[t] * change
            if count and slots[count - 1] == slot:
                changes[count - 1] += change
            else:
                slots[count], changes[count], count = slot, change, count + 1
    return slots[:count], changes[:count], squares
