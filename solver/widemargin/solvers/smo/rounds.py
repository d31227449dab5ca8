"""One round of the decomposition method: choose a working set, solve its block by SMO, and update the scores."""

from collections.abc import Callable
from typing import NamedTuple

from widemargin.kernels.matrix import Doubles, Indexes
from widemargin.solvers.options import Options
from widemargin.solvers.policy import SLOW_ROUNDS, Method
from widemargin.solvers.smo.lookahead import Lookahead, Moves
from widemargin.solvers.smo.newton import run_newton
from widemargin.solvers.smo.pairs import run_smo, step_budget
from widemargin.solvers.smo.shrinking import ActiveSet
from widemargin.solvers.smo.working_set import Extremes, Selector, adopt, restrict


class Outcome(NamedTuple):
    gap: float
    """Before the round."""
    gain: float
    squared_changes: float
    can_go_on: bool


class _Solution(NamedTuple):
    """Of one working set."""

    members: Indexes
    beta: Doubles
    steps: int
    gain: float


class Rounds:
    def __init__(self, selector: Selector, options: Options) -> None:
        self._selector, self._options, self._policy = selector, options, options.policy
        self.steps = self.moves = self.slow_rounds = 0

    def start(self, active: ActiveSet) -> None:
        """With the scores of all its variables up to date."""
        self._active, self.lookahead = active, Lookahead(active, self._options)
        self._ahead: _Solution | None = None
        """The next round's, if it was found during the last update. The gap is then above the tolerance."""

    def unsettled_count(self) -> int:
        return self._active.unsettled_count(self.lookahead.extremes(), self.lookahead.sample())

    def run(self, extremes: Extremes) -> Outcome:
        """`extremes` are those that `lookahead` gives."""
        active, lookahead, selector, ahead = self._active, self.lookahead, self._selector, self._ahead
        if len(active.variables) > selector.size and active.may_shrink(extremes, lookahead.sample()):
            extremes = self._shrink(extremes)
        members, improved, steps, gain = ahead or self._prepare(active.variables, extremes)()

        vectors, changes, squares = adopt(active.problem, active.beta, members, improved)
        is_slow = steps == step_budget(len(members))
        self.steps, self.moves = self.steps + steps, self.moves + len(vectors)
        self.slow_rounds = self.slow_rounds + 1 if is_slow else max(0, self.slow_rounds - 1)
        selector.note_round(steps, is_slow, len(vectors) / len(members), len(active.variables))

        self._ahead = self._update(Moves(vectors, changes), extremes, steps)
        if self._ahead is None:
            lookahead.catch_up()
        # A lead that cannot move says nothing of the other variables.
        return Outcome(extremes.gap, gain, squares, can_go_on=len(vectors) > 0 or ahead is not None)

    def _shrink(self, extremes: Extremes) -> Extremes:
        active = self._active
        if self.lookahead.has_segments:
            self.lookahead.catch_up()
            extremes = active.extremes()
        active.shrink(extremes, self._ahead.members if self._ahead else active.variables[:0])
        return active.extremes()

    def _prepare(self, variables: Indexes, extremes: Extremes) -> Callable[[], _Solution]:
        """Choose a working set among these variables, and compute its block. Return the job of solving it."""
        active, options = self._active, self._options
        problem, beta, scores = active.problem, active.beta, active.scores
        members = self._selector.choose(beta, scores, variables, extremes)
        part, slots = restrict(problem, beta, scores, members, extremes)
        block, is_whole = active.cache.block(slots), len(members) == len(active.variables)
        target = self._policy.inner_gap(extremes.gap, options.tolerance, is_whole)
        budget = min(step_budget(len(members)), options.max_steps - self.steps)
        run = self._policy.steps_between_extrapolations(len(members))

        def solved() -> _Solution:
            # Slow rounds have by now brought on float64, which a Cholesky factor needs.
            gain = run_newton(block, part) if self._policy.uses(Method.NEWTON, self.slow_rounds >= SLOW_ROUNDS) else 0.0
            steps, smo_gain = run_smo(block, part, extremes.gap, target, budget, run)
            self._policy.uses(Method.SMO_MOMENTUM, steps > run)
            return _Solution(members, part.beta, steps, gain + smo_gain)

        return solved

    def _update(self, moves: Moves, extremes: Extremes, steps: int) -> _Solution | None:
        """Bring the moves into the scores. If it pays, solve the next working set meanwhile, and return that."""
        active, lookahead, selector, size = self._active, self.lookahead, self._selector, self._selector.size
        rows, sample = len(active.rows), lookahead.sample()

        def free_rows() -> float:
            return selector.crowding(active.beta, sample) * len(active.variables) / rows

        is_possible = active.cache.computes_every_value and not self.slow_rounds
        if not (is_possible and self._policy.looks_ahead(active.operator, rows, size, len(moves.vectors), free_rows)):
            lookahead.catch_up()
            active.apply(*moves)
            return None
        unsettled = active.unsettled_count(extremes, sample)
        if (segments := self._policy.segment_count(unsettled, size, lookahead.has_segments)) > 1:
            wanted = selector.last_free(active.beta)
        else:
            lookahead.catch_up()
            wanted = selector.candidates(active.beta, active.scores, active.variables, extremes)
        lookahead.take_turn(moves, wanted, segments)
        return lookahead.update(self._prepare_if_violated, size, steps)

    def _prepare_if_violated(self, variables: Indexes, extremes: Extremes) -> Callable[[], _Solution | None]:
        return self._prepare(variables, extremes) if extremes.gap > self._options.tolerance else lambda: None
