"""The scores of a problem's rows, kept up to date only for the rows that may still move.

A variable that sits at a bound, with a gradient that pushes it further in, is unlikely to move again. Such rows are
dropped in blocks, and each block catches up later with one product over what has changed since.
"""

from functools import partial
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from widemargin.checksummed import Arrays
from widemargin.kernels.matrix import Doubles, Indexes, distinct, merged
from widemargin.runtime.compiler import compiled, compiled_briefly
from widemargin.solvers.options import Options
from widemargin.solvers.policy import GAP_BETWEEN_SHRINKS, SHRUNK_SHARE, Method
from widemargin.solvers.smo.passes import select_by_slice
from widemargin.solvers.smo.problem import Problem
from widemargin.solvers.smo.row_cache import RowCache
from widemargin.solvers.smo.working_set import Extremes, find_extremes

_NO_SLACK = np.empty(0)


class DroppedBlock(NamedTuple):
    """Slots, with the non-zero row coefficients at the time that their scores were last up to date."""

    slots: Indexes
    support: Indexes
    coefficients: Doubles

    @classmethod
    def of(cls, slots: Indexes, coefficients: Doubles) -> Self:
        support = np.flatnonzero(coefficients != 0)
        return cls(slots, support, coefficients[support])


class ActiveSet:
    def __init__(self, cache: RowCache, problem: Problem, beta: Doubles, scores: Doubles, options: Options) -> None:
        self._options, self._policy = options, options.policy
        self.cache, self.operator, self.problem, self.beta, self.scores = cache, cache.operator, problem, beta, scores
        self._dropped: list[DroppedBlock] = []
        self._activate_all()

    def _activate_all(self) -> None:
        self.variables, self._slots = np.arange(len(self.beta)), np.arange(len(self.scores))
        self.rows, self._worth_trying_below = self.problem.rows, np.inf

    @property
    def is_whole(self) -> bool:
        return len(self.variables) == len(self.beta)

    def extremes(self) -> Extremes:
        return find_extremes(self.problem, self.beta, self.scores, self.variables, self._options)

    def movable_share(self, extremes: Extremes, sample: Indexes) -> float:
        return len(_movable(self.problem, self.beta, self.scores, extremes, _NO_SLACK, sample)) / max(1, len(sample))

    def unsettled_count(self, extremes: Extremes, sample: Indexes) -> int:
        """About how many variables would move if the bias stood in the middle of the gap."""
        middle = np.array([high / 2 + low / 2 for high, low in zip(*map(np.ndarray.tolist, extremes[:2]), strict=True)])
        return int(len(self.variables) * self.movable_share(extremes._replace(highest=middle, lowest=middle), sample))

    def movable(self, extremes: Extremes, slack: Doubles = _NO_SLACK) -> Indexes:
        """The active variables that are free, or that would violate if each row's score were off by its slack."""
        select = partial(_movable, self.problem, self.beta, self.scores, extremes, slack)
        if self._policy.passes_in_parallel(len(self.variables)):
            return select_by_slice(select, self.variables, self._options.threads)
        return select(self.variables)

    def dropped_blocks(self, others: list[DroppedBlock]) -> Arrays:
        """What `resume` needs beside β and the scores."""
        blocks = [*self._dropped, *others]
        return {f"dropped.{k}.{j}": array for k, block in enumerate(blocks) for j, array in enumerate(block)}

    def resume(self, state: Arrays) -> None:
        """Bring up to date the scores of a saved state, whose β and scores this set already holds."""
        for k in range(sum(name.startswith("dropped.") for name in state) // 3):
            self._dropped.append(DroppedBlock(*(state[f"dropped.{k}.{j}"] for j in range(3))))
        self.restore()

    def coefficients(self) -> Doubles:
        """Σ β for each row."""
        return np.bincount(self.problem.slot, self.beta, len(self.scores)).astype(np.float64, copy=False)

    def apply(self, vectors: Indexes, changes: Doubles) -> None:
        """Update the active scores for a change in the coefficients of the slots `vectors`."""
        self.cache.admit(vectors, self._has_free_variable)
        self.update(self._slots, self.rows, vectors, changes)

    def update(self, slots: Indexes, rows: Indexes, vectors: Indexes, changes: Doubles) -> None:
        """The same for some slots, whose rows these are."""
        _add_at(self.scores, slots, self.cache.matvec(slots, rows, vectors, changes))

    def _has_free_variable(self) -> NDArray[np.bool_]:
        result = np.zeros(len(self.scores), bool)
        result[self.problem.slot[self._is_free()]] = True
        return result

    def free_count(self) -> int:
        return int(np.count_nonzero(self._is_free()))

    def _is_free(self) -> NDArray[np.bool_]:
        return (self.problem.lower < self.beta) & (self.beta < self.problem.upper)

    def may_shrink(self, extremes: Extremes, sample: Indexes) -> bool:
        """Whether a sample shows enough variables that violate nothing."""
        if extremes.gap > self._worth_trying_below or not self._policy.allows(Method.SHRINKING):
            return False
        self._worth_trying_below = GAP_BETWEEN_SHRINKS * extremes.gap
        return self.movable_share(extremes, sample) <= SHRUNK_SHARE

    def shrink(self, extremes: Extremes, moving: Indexes) -> None:
        """Drop the variables that violate nothing, but for those that are `moving`."""
        self._policy.uses(Method.SHRINKING)
        self.variables = kept = distinct(merged(self.movable(extremes), moving))
        self._slots, dropped = _split_slots(self._slots, self.problem.slot[kept])
        self.rows = self.problem.rows[self._slots]
        self.cache.narrow(self._slots)
        self._dropped.append(DroppedBlock.of(dropped, self.coefficients()))

    def restore(self) -> None:
        """Bring every row up to date and make every variable active."""
        self.cache.widen()
        current, rows = self.coefficients(), self.problem.rows
        for slots, support, then in self._dropped:
            changes = current.copy()
            changes[support] -= then
            moved = np.flatnonzero(changes != 0)
            self.update(slots, rows[slots], moved, changes[moved])
        self._dropped.clear()
        self._activate_all()


@compiled_briefly
def _add_at(scores: Doubles, slots: Indexes, amounts: Doubles) -> None:
    for position in range(len(slots)):
        scores[np.uint64(slots[position])] += amounts[position]


@compiled
def _movable(
    problem: Problem, beta: Doubles, scores: Doubles, extremes: Extremes, slack: Doubles, variables: Indexes
) -> Indexes:
    kept, count = np.empty(len(variables), np.int64), 0
    for position in range(len(variables)):
        t = np.uint64(variables[position])
        gradient, group = problem.linear_term[t] - scores[np.uint64(problem.slot[t])], np.uint64(problem.group[t])
        can_rise, can_fall = beta[t] < problem.upper[t], beta[t] > problem.lower[t]
        reach = slack[np.uint64(problem.slot[t])] if len(slack) else 0.0
        rises = can_rise & (gradient + reach >= extremes.lowest[group])
        falls = can_fall & (gradient - reach <= extremes.highest[group])
        kept[np.uint64(count)] = t
        count += int(rises | falls)
    return kept[:count]


@compiled
def _split_slots(slots: Indexes, wanted: Indexes) -> tuple[Indexes, Indexes]:
    """The slots that are in `wanted`, and those that are not. Both inputs are in order."""
    kept, dropped = np.empty(len(slots), np.int64), np.empty(len(slots), np.int64)
    kept_count = dropped_count = position = 0
    for slot in slots:
        while position < len(wanted) and wanted[position] < slot:
            position += 1
        if position < len(wanted) and wanted[position] == slot:
            kept[kept_count], kept_count = slot, kept_count + 1
        else:
            dropped[dropped_count], dropped_count = slot, dropped_count + 1
    return kept[:kept_count], dropped[:dropped_count]
