"""The decomposition method: rounds on small working sets, until the gap is closed in float64 or the solve has stalled.

What a round does is in rounds.py. This decides when to bring back shrunk rows, to change precision, and to stop.
"""

import math

import numpy as np

from widemargin.kernels.matrix import Doubles
from widemargin.kernels.operator import Precision
from widemargin.solvers.options import Options
from widemargin.solvers.policy import SLOW_ROUNDS, Method
from widemargin.solvers.result import Result, Stop
from widemargin.solvers.smo.interior_point import interior_start
from widemargin.solvers.smo.precision import ErrorBound, float64_noise
from widemargin.solvers.smo.problem import Problem
from widemargin.solvers.smo.rounds import Rounds
from widemargin.solvers.smo.row_cache import RowCache
from widemargin.solvers.smo.shrinking import ActiveSet
from widemargin.solvers.smo.stall import StallDetector
from widemargin.solvers.smo.start import balance, feasible_start
from widemargin.solvers.smo.working_set import Extremes, Selector, find_biases


def solve(cache: RowCache, problem: Problem, options: Options, earlier: Result | None = None) -> Result:
    """Solve `problem`, starting from an `earlier` result for one with the same rows and variables, if given."""
    return _Solver(cache, problem, options, earlier).run()


class _Solver:
    def __init__(self, cache: RowCache, problem: Problem, options: Options, earlier: Result | None) -> None:
        self.options, self.policy = options, options.policy
        self.has_no_bounds = math.isinf(problem.upper.max()) and not problem.ridge.any()
        cache = cache.in_double() if self.has_no_bounds else cache
        saved = options.checkpoint.load() if options.checkpoint else None
        self.beta: Doubles
        self.scores: Doubles
        self.beta, self.scores = (saved["beta"], saved["scores"]) if saved else feasible_start(cache, problem, earlier)
        self.problem = problem.at(self.beta)
        selector = Selector(self.problem, cache, options)
        self.rounds = Rounds(selector, options)
        self.stall = StallDetector(window=100 + 10 * len(self.beta) // selector.size)
        self.has_tried_interior = False
        self.score_scale = float(np.ptp(problem.linear_term)) or float(np.ptp(self.scores)) or 1.0
        self._use(cache)
        if saved:
            self.active.resume(saved)
            self.rounds.steps = int(saved["steps"][0])
            self.error_bound.note(float(saved["squared_path"][0]))
        elif earlier:
            self.error_bound.note(earlier.squared_path)

    def _use(self, cache: RowCache) -> None:
        self.policy.note_precision(cache.operator)
        self.active = ActiveSet(cache, self.problem, self.beta, self.scores, self.options)
        self.error_bound = ErrorBound(self.active, self.policy)
        self.rounds.start(self.active)
        self.gap_after_correction, self.was_corrected_early = math.inf, False
        self.stall.reset()

    def run(self) -> Result:
        tolerance = self.options.tolerance
        while True:
            extremes, stuck = self.rounds.lookahead.extremes(), False
            is_first_at_goal = extremes.gap <= tolerance and not (self.active.is_whole or self.was_corrected_early)
            if self.policy.uses(Method.EARLY_CORRECTION, is_first_at_goal):
                # What a correction upsets is cheapest to settle while the active rows are few.
                extremes, self.was_corrected_early = self._corrected(extremes), True
            if extremes.gap <= tolerance and not self.active.is_whole:
                self.active.restore()
                self.stall.reset()
                extremes = self.active.extremes()
            if extremes.gap <= tolerance:
                extremes = self._corrected(extremes)
                if extremes.gap <= tolerance:
                    return self._result(extremes, "converged")
                # Refinement has failed if a correction is hardly smaller than the one before it.
                stuck = not extremes.gap < 0.9 * self.gap_after_correction + tolerance / 2
                self.gap_after_correction = min(extremes.gap, self.gap_after_correction)
            if self.rounds.steps >= self.options.max_steps:
                return self._stopped("max_iter")
            stuck = stuck or not self._round(extremes)
            if self.has_no_bounds and not self._noise() < self.score_scale / 4:  # β has outgrown float64.
                return self._stopped("unbounded")
            if self.active.operator.precision is Precision.DOUBLE:
                if stuck:
                    return self._stopped("stalled")
                if self.rounds.slow_rounds >= SLOW_ROUNDS and not self.has_tried_interior:
                    self._jump_to_interior_start()
            elif stuck or self.rounds.slow_rounds >= SLOW_ROUNDS or self.error_bound.typical > self.score_scale:
                self.policy.uses(Method.DOUBLE_FALLBACK)  # Noted only: the precision promise rests on it.
                self._start_afresh(self.active.cache.in_double())
            elif self._has_outgrown_coarse_values():
                self.active.cache.leave_coarse()
                self._start_afresh(self.active.cache)

    def _round(self, extremes: Extremes) -> bool:
        """False if the solve has stalled."""
        rounds = self.rounds
        outcome = rounds.run(extremes)
        self.error_bound.note(outcome.squared_changes)
        self._save_if_due(finished=False)
        self.options.report(rounds.steps, outcome.gap, len(self.active.rows), rounds.moves, rounds.unsettled_count)
        return outcome.can_go_on and not self.stall.is_stalled(outcome.gap, outcome.gain)

    def _save_if_due(self, finished: bool) -> None:
        if (checkpoint := self.options.checkpoint) and checkpoint.is_due(finished):
            counts = {"steps": np.array([self.rounds.steps]), "squared_path": np.array([self.error_bound.squared_path])}
            blocks = self.active.dropped_blocks(self.rounds.lookahead.waiting_blocks())
            checkpoint.save({"beta": self.beta, "scores": self.scores, **counts, **blocks})

    def _corrected(self, extremes: Extremes) -> Extremes:
        return self.error_bound.correct(extremes, self.options.tolerance) if self.options.certify else extremes

    def _has_outgrown_coarse_values(self) -> bool:
        """Only if each value is computed once. Without a cache of most rows, their saving repeats every round."""
        is_coarse = self.active.operator.precision is Precision.COARSE
        if not (self.options.certify and is_coarse and self.active.cache.fits_most_rows):
            return False
        return self.policy.leaves_coarse(self.active.free_count(), len(self.scores))

    def _jump_to_interior_start(self) -> None:
        self.has_tried_interior = True
        if (beta := interior_start(self.active.operator, self.problem, self.options)) is not None:
            balance(self.problem, beta)
            self.beta[:] = beta
            self.active.cache.widen()
            self._start_afresh(self.active.cache)

    def _start_afresh(self, cache: RowCache) -> None:
        """Keep β, and compute the scores again in this cache's precision."""
        coefficients = self.active.coefficients()
        support, self.scores[:] = np.flatnonzero(coefficients), 0
        self._use(cache)
        self.active.apply(support, coefficients[support])

    def _noise(self) -> float:
        return float(float64_noise(self.active.operator, self.problem, self.beta)[0])

    def _stopped(self, stop: Stop) -> Result:
        self.rounds.lookahead.catch_up()
        self.active.restore()
        return self._result(self._corrected(self.active.extremes()), stop)

    def _result(self, extremes: Extremes, stop: Stop) -> Result:
        self._save_if_due(finished=True)
        gap = max(extremes.gap, self._noise())
        if stop == "stalled" and self.has_no_bounds and gap >= self.score_scale:  # Some row is still misclassified.
            stop = "unbounded"
        elif stop == "converged" and not gap <= self.options.tolerance:
            stop = "stalled"
        biases, gaps, steps = np.empty(len(self.problem.totals)), np.array([gap]), np.array([self.rounds.steps])
        find_biases(self.problem, self.beta, self.scores, self.active.variables, extremes, biases)
        path = self.error_bound.squared_path
        return Result(self.beta, gaps, steps, stop, multipliers=biases, scores=self.scores, squared_path=path)
