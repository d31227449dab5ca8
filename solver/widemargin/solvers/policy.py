"""The solver policy: every choice between methods, and every constant that was tuned for speed, with its reason.

No choice here moves the optimum. Each is a formula of the problem, never of a clock or of the thread count, so a fit
is reproducible. `verbose` prints the methods that a fit chose, and benchmarks/ablation.py turns each off in turn.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from enum import StrEnum

from widemargin.kernels.operator import KernelOperator, Precision
from widemargin.kernels.precomputed import SECONDS_PER_READ


class Method(StrEnum):
    SINGLE = "float32 kernel values"
    COARSE = "coarse kernel values"
    LEAVING_COARSE = "leaving coarse values"
    DOUBLE_FALLBACK = "the float64 fallback"
    SYMMETRIC_BLOCKS = "blocks by symmetry"
    WHOLE_MATRIX = "the whole kernel matrix"
    ROW_CACHE = "a cache of kernel rows"
    NARROWED_CACHE = "narrowing the cache"
    CACHED_BLOCKS = "blocks from the cache"
    SMALL_PROBLEMS = "small problems in one call"
    ONE_WORKING_SET = "one working set"
    GROWING_WORKING_SET = "a growing working set"
    MODEST_WORKING_SET = "a modest working set for easy rounds"
    DISCOUNTED_VIOLATIONS = "randomly discounted violations"
    RANDOM_WORKING_SET = "random working sets"
    SMO_MOMENTUM = "momentum in SMO"
    SHRINKING = "shrinking"
    LOOKAHEAD = "look-ahead"
    SEGMENTS = "segments in turn"
    NEWTON = "Newton steps on the free variables"
    INTERIOR_POINT = "an interior-point start"
    PARALLEL_PASSES = "parallel passes over the variables"
    EARLY_CORRECTION = "an early float64 correction"
    SAMPLED_ERRORS = "sampled rounding errors"
    COORDINATE_DESCENT = "dual coordinate descent"
    MOMENTUM = "momentum"
    SCREENING = "screening"
    FACTORED_HESSIAN = "a factored Hessian"
    SUPPORT_SOLVE = "direct solves on the support"
    HESSIAN_ROOT = "the Hessian's square root"
    LOW_RANK = "a low-rank preconditioner"


# The decomposition method

SMALL_ROWS = 384
"""Up to here a round's Python costs more than its arithmetic, and checking float32 costs more than it saves."""
GROUP_EXAMPLES = 640
"""Small classes are grouped up to this size. All the pairs between two groups share one kernel block."""
POLISHED_VARIABLES, POLISHED_GAP = 1024, 1e-9
"""A fit this small is solved far past tol. That takes microseconds, and its answer then owes nothing to the route."""
SURE_SHARE = 0.99
"""If fewer small problems than this are surely solved in float32, solving all again beats checking the rest."""
SMALLEST_WORKING_SET, LARGEST_WORKING_SET = 256, 2048
"""A smaller one does not repay a pass over the rows. A larger block falls out of the cache, and SMO slows."""
KEPT_SHARE = 0.45
"""The last round's free variables take at most this much of a working set, which leaves most of it to violators."""
IDLE_SHARE = 0.15
"""A round that moves fewer of its variables than this is idle: it cost a pass over the rows and did little."""
SHRUNK_SHARE, GAP_BETWEEN_SHRINKS = 0.8, 0.9
"""Dropped rows must catch up later, so a fifth must go at once. Few more can go until the gap has narrowed."""
SLOW_ROUNDS = 8
"""After this many rounds that run out of steps, SMO is zigzagging, and gets float64 and Newton's help."""
MOST_NEWTON_VARIABLES = 512
"""A Cholesky factor of this size takes about as long as a slow round of SMO."""
PASS_SLICE = 1 << 15
"""A pass over this many variables repays waking a thread."""
LEAD_SETS = 3
"""Judged by scores that are one round old, this many working sets hold most of the one that true scores would give."""
MOST_TURNS, SETS_PER_TURN = 16, 2.5
"""A segment needs this many working sets' worth of unsettled variables. More segments save few more kernel values."""
SAMPLED_VARIABLES = 2048
"""Enough to count a share of the active variables to about 1%."""
FEWEST_CACHED_ROWS = 128
"""A smaller cache is overwritten by every round."""
SAMPLED_ROWS, SAMPLE_MARGIN, TIGHTEST_BOUND = 128, 8.0, 1 / 32
"""After a sample of rows, error bounds may fall to this many times its worst error, but no lower than this share."""

_COSTLY = 128
"""From this many multiply-adds, computing a kernel value takes several times longer than reading it."""
_COST_OF_READING = 32
"""A value from memory, in multiply-adds."""
_COST_OF_KERNEL_FUNCTION, _COST_OF_SMO = 12, 40
"""For one kernel value, and for one variable in one step, in multiply-adds."""
_COST_OF_LOOKING_AHEAD = 4e7
"""A second product's Python, and a second choice of variables."""
_VALUES_PER_CACHE_LINE = 16

# Linear models

PASSES_PER_ROUND, FEWEST_VISITS = 6, 2000
"""Measuring the gap costs two passes, so coordinate descent does this much between measurements."""
SCORE_REACH = 0.5
"""Scores are expected to move by this share of the largest violation. A row further from a kink is skipped."""
NEWTON_PATIENCE, AUGMENTED_PATIENCE = 10, 100
"""What Newton's method costs in rounds of coordinate descent: alone, and within a wide augmented Lagrangian."""
FAR_GAP, FIRST_CURVATURE = 0.9, 1000
"""From this gap, Newton's method crosses sharp kinks only a few at a time, so they are first smoothed to this."""
SCREENING_GAP, SCREENINGS, SCREENED_SHARE = 5e-3, 4, 0.15
"""By this gap the rows that may yet cross a kink are among this share nearest to one. A few attempts find them all."""
DIAGONAL_SHARE = 0.01
"""The whole diagonal, as a preconditioner, would break up the cluster of eigenvalues that the penalty puts at 1."""
MOST_HESSIAN_ENTRIES = 1 << 25
"""256 MB."""
FEWEST_NEW_FEATURES, L1_ACCURACY = 64, 0.1
"""A proximal step at most doubles the features in use. Its model is rough, so it cuts the violation only to this."""
L1_PASSES, L1_ROUNDS = 8, 12
"""Coordinate descent's passes between checks, and the checks after which a fresh model does more good."""
CONTENDING_CORRELATION = 0.9
"""A feature gets a weight when its correlation passes 1, so one below this is not visited again within a step."""

# Smooth kernel models

PIVOTS_AT_ONCE, LARGEST_RANK = 128, 8192
"""Enough kernel rows for BLAS to reach its peak; and the rank past which factoring outweighs any saving."""
RIDGE_FACTOR_PRODUCTS, NEWTON_FACTOR_PRODUCTS = 4, 2
"""The first low-rank factor may cost this many products with K. Newton's method factors again, so it spends less."""
RIDGE_PATIENCE = 16
"""The steps of conjugate gradients that a low-rank factor is expected to need, and gets before it is judged."""
MOST_KERNEL_STEPS, MOST_LINEAR_STEPS = 60, 1000
"""Past this many steps of conjugate gradients, a fresh Hessian does more good. Linear ones cost far less."""

_disabled: ContextVar[frozenset[Method]] = ContextVar("disabled", default=frozenset())


@contextmanager
def without(*methods: Method) -> Iterator[None]:
    """Fits that this thread starts in the block do not use these methods."""
    token = _disabled.set(_disabled.get() | set(methods))
    try:
        yield
    finally:
        _disabled.reset(token)


def has_costly_products(operator: KernelOperator) -> bool:
    return operator.cost.in_product >= _COSTLY


def has_few_vectors(rows: int, width: int) -> bool:
    """With under two rows to a feature, most become support vectors, and most of the kernel matrix is needed."""
    return rows > 2 * width


def _tenth(variables: int) -> int:
    """In whole SIMD values."""
    return variables // 640 * 64


class Policy:
    """The choices of one fit. A method with no condition here is chosen by `uses` where its condition is computed."""

    def __init__(self, *disabled: Method) -> None:
        self._disabled = _disabled.get() | set(disabled)
        self.chosen: set[Method] = set()

    def allows(self, method: Method) -> bool:
        return method not in self._disabled

    def uses(self, method: Method, suits: object = True) -> bool:
        """Whether to use a method that suits the problem. If so, it is noted."""
        if suits and method not in self._disabled:
            self.chosen.add(method)
            return True
        return False

    # Precision

    def lowest_precision(self, rows: int, width: int) -> Precision:
        """Coarse values save on each feature, but their check costs a share of the rows that falls as the rows grow.

        So narrower rows must be more, and there is no saving if most rows will be support vectors.
        """
        if rows <= SMALL_ROWS or not self.allows(Method.SINGLE):
            return Precision.DOUBLE
        is_worth_it = (
            rows >= (1024 if width >= 128 else 3000) and has_few_vectors(rows, width) and self.allows(Method.COARSE)
        )
        return Precision.COARSE if is_worth_it else Precision.SINGLE

    def note_precision(self, operator: KernelOperator) -> None:
        self.uses(Method.COARSE, operator.precision is Precision.COARSE)
        self.uses(Method.SINGLE, operator.precision is Precision.SINGLE)

    def leaves_coarse(self, free: int, rows: int) -> bool:
        """Every free row will be recomputed in float64, which costs four times what coarse values save on it."""
        return self.uses(Method.LEAVING_COARSE, 4 * free > rows)

    def samples_errors(self, doubtful_rows: int) -> bool:
        """The bounds are generous, so with many rows in doubt a sample usually clears most of them."""
        return self.uses(Method.SAMPLED_ERRORS, doubtful_rows > 6 * SAMPLED_ROWS)

    # Kernel values

    def by_symmetry(self, operator: KernelOperator) -> bool:
        """Copying half a block beats computing it from 64 multiply-adds a value."""
        return self.uses(Method.SYMMETRIC_BLOCKS, operator.cost.in_block >= 64)

    def holds_whole_matrix(self, operator: KernelOperator, rows: int, memory: int) -> bool:
        """Past 256 MB, too much is wasted if few rows turn out to be support vectors."""
        fits = rows**2 * operator.precision.dtype.itemsize <= min(memory, 256 << 20)
        is_needed = has_costly_products(operator) and not has_few_vectors(rows, operator.width)
        return self.uses(Method.WHOLE_MATRIX, fits and is_needed)

    def holds_smooth_matrix(self, operator: KernelOperator, memory: int) -> bool:
        """For conjugate gradients: if reading is three times faster, and a quarter is left for the preconditioner."""
        values = operator.count**2
        is_faster = operator.seconds(1) >= 3 * SECONDS_PER_READ * values
        return self.uses(Method.WHOLE_MATRIX, is_faster and 8 * values <= 0.75 * memory)

    def cache_bytes(self, operator: KernelOperator, rows: int) -> int:
        """The most that a cache of kernel rows could use. Cheap values are quicker to compute again than to read."""
        is_useful = has_costly_products(operator) and self.allows(Method.ROW_CACHE)
        return rows**2 * operator.precision.dtype.itemsize if is_useful else 0

    def narrows_cache(self, active: int, covered: int, kept_rows: Callable[[], int], is_full: bool) -> bool:
        """Copying the cache pays if it halves the rows, and either makes room or shortens many reads to come."""
        return 2 * active <= covered and self.uses(Method.NARROWED_CACHE, is_full or kept_rows() >= 2048)

    def reads_block(self, operator: KernelOperator, size: int, found: int, covered: int) -> bool:
        """Whether reading `found` of a block's rows from the cache, and computing the rest, beats computing half."""
        cost = operator.cost.in_block / (2 if operator.precision is Precision.COARSE else 1)
        passed = min(max(covered, 2 * size), _VALUES_PER_CACHE_LINE * size)
        reading = found * passed * _COST_OF_READING + (size - found) * size * cost
        return self.uses(Method.CACHED_BLOCKS, reading < size * size * cost / 2)

    # Working sets

    def largest_small_class(self, operator: KernelOperator) -> int:
        """Pairs of small classes need no rounds, but compute all their values, so costly ones must be fewer."""
        return (320 if operator.cost.in_block <= 256 else SMALL_ROWS // 2) * self.allows(Method.SMALL_PROBLEMS)

    def first_working_set(self, operator: KernelOperator, variables: int, is_held_in_place: bool) -> int:
        """A tenth of the variables; or all, if their block is at hand or costs less than several rounds' overhead."""
        is_cheap = operator.width >= variables or variables**2 * (operator.cost.in_block + 16) <= 1e8
        if self.uses(Method.ONE_WORKING_SET, is_held_in_place or (is_cheap and variables <= LARGEST_WORKING_SET)):
            return max(variables, SMALLEST_WORKING_SET)
        return min(LARGEST_WORKING_SET, max(SMALLEST_WORKING_SET, _tenth(variables)))

    def crowded_working_set(self, size: int, steps: int, active: int) -> int:
        """Free variables that do not fit one working set converge slowly, so it doubles when they crowd it.

        But if SMO needed few steps, they hardly interact, and a large block would cost more than it saves.
        """
        modest = max(LARGEST_WORKING_SET // 2, _tenth(active))
        if self.uses(Method.MODEST_WORKING_SET, 2 * steps < size and modest < min(2 * size, LARGEST_WORKING_SET)):
            return modest
        return min(2 * size, LARGEST_WORKING_SET) if self.uses(Method.GROWING_WORKING_SET) else size

    def violation_discount(self, operator: KernelOperator, is_crowded: bool) -> float:
        """The worst violators lie close together, and moving a few satisfies the rest, so a random share is taken off.

        With costly products, time goes on the rows that ever move and not on the rounds, so only the worst are taken.
        """
        if not self.uses(Method.DISCOUNTED_VIOLATIONS, not has_costly_products(operator)):
            return 0.0
        return 0.3 if is_crowded else 0.6

    def random_share(self, operator: KernelOperator, was_idle: bool) -> float:
        """Where classes overlap, the worst violators all pull one way, and only a fair sample balances them."""
        return 0.9 * self.uses(Method.RANDOM_WORKING_SET, was_idle and not has_costly_products(operator))

    def inner_gap(self, gap: float, tolerance: float, is_whole: bool) -> float:
        """The gap at which SMO leaves a working set. Later rounds would undo further work.

        Rows outside it may be pushed the other way, so room is left below the tolerance. With no rows outside, it
        goes as far as float32 gradients can.
        """
        return max(0.9 * tolerance, 1e-4 * gap) if is_whole else max(0.6 * tolerance, 0.15 * gap)

    def steps_between_extrapolations(self, size: int) -> int:
        """Enough steps to move the worst of the free variables, and to outweigh a pass that is not in SIMD."""
        return max(64, size // 8) if self.allows(Method.SMO_MOMENTUM) else sys.maxsize

    def tries_interior_point(self, operator: KernelOperator, variables: int, memory: int) -> bool:
        """Its steps cost variables × features², so the features must be the fewer, and their two copies must fit."""
        fits = 8 * operator.width * (operator.count + 2 * variables) <= memory
        return self.allows(Method.INTERIOR_POINT) and fits and operator.width < min(variables, 1024)

    def looks_ahead(
        self, operator: KernelOperator, rows: int, size: int, moved: int, free: Callable[[], float]
    ) -> bool:
        """If enough of the update lies outside the lead to repay a second product.

        But not if `free`, the share of the rows whose free variables crowd the working set, is large. Each round
        then upsets them all, so old scores point to the wrong ones, and the solve can take five times as long.
        """
        outside, cost = rows - LEAD_SETS * size, operator.cost
        is_worth_it = outside * moved * (cost.in_product + _COST_OF_KERNEL_FUNCTION) >= _COST_OF_LOOKING_AHEAD
        return self.uses(Method.LOOKAHEAD, cost.is_by_row and is_worth_it and free() < 0.1)

    def segment_count(self, unsettled: int, size: int, has_segments: bool) -> int:
        """One means that all rows are updated in each round. Two segments are not worth starting, only keeping."""
        count = min(int(unsettled / (SETS_PER_TURN * size)), MOST_TURNS)
        return count if self.uses(Method.SEGMENTS, count >= (2 if has_segments else 3)) else 1

    def outlasts_lead(self, operator: KernelOperator, values: int, lead_values: int, visits: int, threads: int) -> bool:
        """Whether these kernel values keep the other threads busy while one computes the lead's and runs SMO.

        If not, they are saved for SMO, which no other thread can help with. This changes when they run, and no result.
        """
        cost = operator.cost.in_product + _COST_OF_KERNEL_FUNCTION
        return values * cost >= (threads - 1) * (lead_values * cost + visits * _COST_OF_SMO)

    def passes_in_parallel(self, variables: int) -> bool:
        return self.uses(Method.PARALLEL_PASSES, variables > 2 * PASS_SLICE)

    # Linear and smooth models

    def descends_first(self, is_smooth: bool, has_cheap_hessian: bool, curvature: Callable[[], float]) -> bool:
        """Coordinate descent wins while rows are nearly orthogonal. Newton wins a sharply curved smooth loss."""
        return self.uses(Method.COORDINATE_DESCENT, not (is_smooth and (has_cheap_hessian or curvature() > 30)))

    def momentum(self, pace: float) -> float:
        """`pace` is the share of the gap that a round leaves. Momentum helps a slow descent and hinders a fast one."""
        return 0.7 * float(pace**0.25) * self.uses(Method.MOMENTUM)

    def l1_momentum(self) -> float:
        """Correlated features creep in one direction, so this share of a weight's last move is added to its next."""
        return 0.6 * self.uses(Method.MOMENTUM)

    def screens(self, rows: int, width: int) -> bool:
        """The rows near a kink number about as many as the features, so screening needs many more rows than that."""
        return self.uses(Method.SCREENING, rows > max(5000, 20 * width))

    def factors_hessian(self, steps_since_factoring: int, price: float) -> bool:
        """Once conjugate gradients, with the five steps that any solve takes, have cost as much as factoring."""
        return self.uses(Method.FACTORED_HESSIAN, steps_since_factoring + 5 >= price)

    def solves_on_support(self, support: int, price: Callable[[], float], passes_since: int) -> bool:
        """Once coordinate descent has cost as much. Past 600 features, a solve for each sign change costs too much."""
        return self.uses(Method.SUPPORT_SOLVE, 0 < support <= 600 and price() <= passes_since)

    def uses_low_rank(self, rows: int) -> bool:
        """Up to 600 rows, the whole Cholesky factor takes a few milliseconds."""
        return self.uses(Method.LOW_RANK, rows > 600)
