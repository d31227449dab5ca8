"""The solver. Each round chooses a working set, computes only its square block of the kernel matrix, solves it by SMO,
and then updates the scores for the variables that moved.
"""

import math

import numpy as np

from widemargin.kernels.gram import Gram
from widemargin.kernels.matrix import Doubles
from widemargin.kernels.threads import raise_if_cancelled
from widemargin.optimize.newton import run_newton
from widemargin.optimize.precision import Drift
from widemargin.optimize.problem import Problem, Progress, Settings, Solution, Stop
from widemargin.optimize.row_cache import RowCache
from widemargin.optimize.shrinking import ActiveSet
from widemargin.optimize.smo import run_smo
from widemargin.optimize.stall import StallDetector
from widemargin.optimize.start import feasible_start
from widemargin.optimize.working_set import Extremes, Selector, adopt, find_extremes, restrict

_GAP_REDUCTION = 0.3
"""A working set is solved until its gap is this share of the whole gap. Any further work would soon be undone."""
_WHOLE_GAP_REDUCTION = 1e-4
_STEPS_PER_VARIABLE = 40
_SLOW_ROUNDS = 8
"""After this many rounds that run out of steps, SMO gets Newton's help."""
_UNBOUNDED_DRIFT = 1e-2
"""With no upper bounds, a problem is unbounded once β is so large that float64 cannot resolve the scores."""


def solve(gram: Gram, problem: Problem, settings: Settings, earlier: Solution | None = None) -> Solution:
    """Solve `problem`, starting from an `earlier` solution of one with the same rows and variables, if given."""
    return _Solver(gram, problem, settings, earlier).run()


class _Solver:
    def __init__(self, gram: Gram, problem: Problem, settings: Settings, earlier: Solution | None) -> None:
        self.problem, self.settings = problem, settings
        self.has_no_bounds = math.isinf(problem.upper.max())
        gram = gram.in_double if self.has_no_bounds else gram
        self.beta, self.scores = feasible_start(gram, problem, earlier)
        self.selector = Selector(problem, gram)
        self.stall = StallDetector(window=100 + 10 * len(self.beta) // self.selector.size)
        self.steps = self.slow_rounds = 0
        self.gain_scale = float(np.ptp(problem.gain)) or float(np.ptp(self.scores)) or 1.0
        self._use(gram)
        if earlier:
            self.drift.note(earlier.squared_path)

    def _use(self, gram: Gram) -> None:
        cache = RowCache(gram, self.problem.rows, self.settings.cache_bytes)
        self.active = ActiveSet(cache, self.problem, self.beta, self.scores)
        self.drift = Drift(self.active)
        self.gap_after_correction = math.inf
        self.stall.reset()

    def run(self) -> Solution:
        tolerance = self.settings.tolerance
        while True:
            raise_if_cancelled()
            extremes, stuck = self._extremes(), False
            if extremes.gap <= tolerance and not self.active.is_whole:
                self.active.restore()
                self.stall.reset()
                extremes = self._extremes()
            if extremes.gap <= tolerance:
                extremes = self._corrected(extremes)
                if extremes.gap <= tolerance:
                    return self._solution(extremes, "converged")
                # Refinement has failed if a correction is no smaller than the one before it.
                stuck = extremes.gap > 0.9 * self.gap_after_correction + tolerance / 2 or not math.isfinite(
                    extremes.gap
                )
                self.gap_after_correction = min(extremes.gap, self.gap_after_correction)
            if self.steps == self.settings.max_steps:
                return self._stopped("max_iter")
            stuck = stuck or not self._round(extremes)
            if self.has_no_bounds and self.drift.typical > _UNBOUNDED_DRIFT * self.gain_scale:
                return self._stopped("unbounded")
            if not self.active.gram.single_precision:
                if stuck:
                    return self._stopped("stalled")
            elif stuck or self.slow_rounds >= _SLOW_ROUNDS or self.drift.typical > self.gain_scale:
                self._continue_in_double()

    def _round(self, extremes: Extremes) -> bool:
        """Optimise one working set. False if the solve has stalled."""
        problem, beta, scores, active, settings = self.problem, self.beta, self.scores, self.active, self.settings
        if settings.shrinking and len(active.variables) > self.selector.size and active.shrink(extremes):
            extremes = self._extremes()
        members = self.selector.choose(beta, scores, active.variables, extremes)
        part, rows = restrict(problem, beta, scores, members, extremes)
        block = active.gram.block(rows)

        gain = run_newton(block, part) if self.slow_rounds >= _SLOW_ROUNDS else 0.0  # By then in float64.
        budget = _STEPS_PER_VARIABLE * max(len(members), 64)
        allowed = budget if settings.max_steps is None else min(budget, settings.max_steps - self.steps)
        reduction = _WHOLE_GAP_REDUCTION if len(members) == len(active.variables) else _GAP_REDUCTION
        target = max(0.9 * settings.tolerance, reduction * extremes.gap)
        steps, smo_gain = run_smo(block, part, extremes.gap, target, allowed)
        self.steps += steps
        self.slow_rounds = self.slow_rounds + 1 if steps == budget else max(0, self.slow_rounds - 1)

        vectors, changes, squares = adopt(problem, beta, members, part.beta)
        active.apply(vectors, changes)
        self.drift.note(squares)
        if settings.on_progress:
            settings.on_progress(Progress(self.steps, extremes.gap, settings.tolerance, len(active.rows)))
        return len(vectors) > 0 and not self.stall.is_stalled(extremes.gap, gain + smo_gain)

    def _extremes(self) -> Extremes:
        return find_extremes(self.problem, self.beta, self.scores, self.active.variables)

    def _corrected(self, extremes: Extremes) -> Extremes:
        return self.drift.correct(extremes, self.settings.tolerance) if self.settings.certify else extremes

    def _continue_in_double(self) -> None:
        gram, rows, coefficients = self.active.gram.in_double, self.problem.rows, self.active.coefficients()
        support = np.flatnonzero(coefficients)
        self.scores[:] = gram.product(rows, rows[support], coefficients[support])
        self._use(gram)

    def _stopped(self, stop: Stop) -> Solution:
        self.active.restore()
        return self._solution(self._corrected(self._extremes()), stop)

    def _solution(self, extremes: Extremes, stop: Stop) -> Solution:
        biases = self._biases(extremes)
        return Solution(self.beta, self.scores, biases, extremes.gap, self.steps, stop, self.drift.squared_path)

    def _biases(self, extremes: Extremes) -> Doubles:
        """The mean gradient of each group's free variables or, with none, the middle of the range that is optimal."""
        problem = self.problem
        free = np.flatnonzero((problem.lower < self.beta) & (self.beta < problem.upper))
        gradients, biases = problem.gain[free] - self.scores[problem.slot[free]], np.empty(len(problem.totals))
        for group, ends in enumerate(zip(extremes.highest, extremes.lowest, strict=True)):
            known = gradients[problem.group[free] == group].tolist() or list(filter(math.isfinite, ends))
            biases[group] = math.fsum(known) / max(1, len(known))
        return biases
