"""Look-ahead: the next working set is solved while other threads are still updating the scores for the last one.

A round's moves first reach the lead, which is a few working sets' worth of variables. The next working set is chosen
among those, from their true scores, and nothing that it needs depends on the other rows.

While violators are plentiful, any fair share of them holds a good working set. The other variables then wait in
segments, which take turns to catch up and to lead. A variable that has moved many times since a segment's last turn
costs it one kernel value a row, and no round passes over all the variables.

The same sums are done in the same order on one thread, so the thread count changes nothing.
"""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from widemargin.kernels.matrix import Doubles, Indexes, merged
from widemargin.runtime.compiler import compiled_briefly
from widemargin.runtime.threads import overlap
from widemargin.solvers.options import Options
from widemargin.solvers.policy import SAMPLED_VARIABLES
from widemargin.solvers.smo.shrinking import ActiveSet, DroppedBlock
from widemargin.solvers.smo.working_set import Extremes, find_extremes

_NONE = np.empty(0, np.int64)
_CANCELLED = 2.0**-50  # Of the size of its moves. A variable that ends this near to its start has come back.


class Moves(NamedTuple):
    """The slots whose coefficients changed, and by how much."""

    vectors: Indexes
    changes: Doubles


class _Segment(NamedTuple):
    variables: Indexes
    missed: list[Moves]


class Lookahead:
    """Every group of variables here is in order, and holds all the active variables of its rows."""

    def __init__(self, active: ActiveSet, options: Options) -> None:
        self._active, self._options = active, options
        self._lead = self._next_in_turn = _NONE
        self._waiting: deque[_Segment] = deque()
        self._lead_extremes: Extremes
        self._moves: Moves

    @property
    def has_segments(self) -> bool:
        """If not, the scores of all active variables are up to date."""
        return bool(self._waiting)

    def extremes(self) -> Extremes:
        """Of the active variables, or with segments of the lead alone."""
        return self._lead_extremes if self._waiting else self._active.extremes()

    def sample(self) -> Indexes:
        """Variables whose scores are up to date. Rows are in the order of their hashes, so neighbours are random."""
        current = self._next_in_turn if self._waiting else self._active.variables
        return current[max(0, (len(current) - SAMPLED_VARIABLES) // 2) :][:SAMPLED_VARIABLES]

    def take_turn(self, moves: Moves, wanted: Indexes, segments: int) -> None:
        """Note the moves, and choose a lead that holds the `wanted` variables, whose scores must be up to date.

        If there are no segments yet, this many are made. With one, the lead holds nothing else and no variable waits.
        """
        active, self._moves = self._active, moves
        self._lead, rest = _split(active.problem.slot, self._lead if self._waiting else active.variables, wanted)
        if self._waiting:
            others = [rest]
        else:
            *others, self._next_in_turn = self._divided(rest, segments) if segments > 1 else (rest, _NONE)
        self._waiting.extend(_Segment(variables, []) for variables in others)
        for segment in self._waiting:
            segment.missed.append(moves)

    def update[Outcome](
        self, prepare: Callable[[Indexes, Extremes], Callable[[], Outcome]], size: int, steps: int
    ) -> Outcome:
        """Update the lead and the next segment. `prepare` gets the lead, and returns the job of running SMO on it.

        That is expected to take so many steps, on a working set of this size.
        """
        active, options, arrived, due = self._active, self._options, self._next_in_turn, self._waiting.popleft()
        self._next_in_turn, catch_up = due.variables, partial(self._catch_up, due)

        def lead() -> Callable[[], Outcome]:
            self._lead = merged(self._lead, arrived)
            self._apply(self._lead, self._moves)
            self._lead_extremes = find_extremes(active.problem, active.beta, active.scores, self._lead, options)
            return prepare(self._lead, self._lead_extremes)

        rows_each = len(active.rows) / len(active.variables)
        values = int(rows_each * len(due.variables)) * sum(len(moves.vectors) for moves in due.missed)
        lead_values = int(rows_each * (len(self._lead) + len(arrived))) * len(self._moves.vectors) + size**2
        if options.policy.outlasts_lead(active.operator, values, lead_values, steps * size, options.threads):
            return overlap(lambda: lead()(), catch_up, options.threads)
        return overlap(lead(), catch_up, options.threads)

    def _divided(self, variables: Indexes, count: int) -> list[Indexes]:
        slot = self._active.problem.slot
        firsts = slot.searchsorted(slot[variables[np.arange(1, count) * len(variables) // count]])
        return np.split(variables, variables.searchsorted(firsts))

    def catch_up(self) -> None:
        """Bring every segment up to date, which ends their turns."""
        while self._waiting:
            self._catch_up(self._waiting.popleft())

    def _catch_up(self, segment: _Segment) -> None:
        self._apply(segment.variables, self._net(segment.missed))

    def _apply(self, variables: Indexes, moves: Moves) -> None:
        problem = self._active.problem
        self._active.update(*_slots_and_rows(problem.slot, problem.rows, variables), *moves)

    def _net(self, missed: list[Moves]) -> Moves:
        if len(missed) == 1:
            return missed[0]
        vectors, changes = map(np.concatenate, zip(*missed, strict=True))
        order = np.argsort(vectors, kind="stable")
        return Moves(*_sum_by_vector(vectors[order], changes[order]))

    def waiting_blocks(self) -> list[DroppedBlock]:
        """The segments as shrinking would have recorded them, for a checkpoint."""
        blocks = []
        for variables, missed in self._waiting:
            then, (vectors, changes) = self._active.coefficients(), self._net(missed)
            then[vectors] -= changes
            blocks.append(DroppedBlock.of(np.unique(self._active.problem.slot[variables]), then))
        return blocks


@compiled_briefly
def _split(slot: Indexes, variables: Indexes, wanted: Indexes) -> tuple[Indexes, Indexes]:
    """The variables that share a row with a wanted one, and the others."""
    is_wanted = np.zeros(slot[-1] + 1, np.bool_)
    for t in wanted:
        is_wanted[np.uint64(slot[t])] = True
    taken, left, count = np.empty(len(variables), np.int64), np.empty(len(variables), np.int64), 0
    for position in range(len(variables)):  # Both are written and one advances: a branch could not be predicted.
        taken[np.uint64(count)] = left[np.uint64(position - count)] = t = variables[position]
        count += is_wanted[np.uint64(slot[np.uint64(t)])]
    return taken[:count], left[: len(variables) - count]


@compiled_briefly
def _slots_and_rows(slot: Indexes, rows: Indexes, variables: Indexes) -> tuple[Indexes, Indexes]:
    slots, own_rows, count, last = np.empty(len(variables), np.int64), np.empty(len(variables), np.int64), 0, -1
    for position in range(len(variables)):
        own = slot[np.uint64(variables[position])]
        slots[np.uint64(count)], own_rows[np.uint64(count)] = own, rows[np.uint64(own)]
        count, last = count + (own != last), own
    return slots[:count], own_rows[:count]


@compiled_briefly
def _sum_by_vector(vectors: Indexes, changes: Doubles) -> tuple[Indexes, Doubles]:
    """In place, for vectors in order."""
    count, total, size = 0, 0.0, 0.0
    for position in range(len(vectors)):
        total, size = total + changes[position], size + abs(changes[position])
        if position + 1 == len(vectors) or vectors[position + 1] != vectors[position]:
            vectors[count], changes[count] = vectors[position], total
            count, total, size = count + (abs(total) > _CANCELLED * size), 0.0, 0.0
    return vectors[:count], changes[:count]
