"""The L1-penalised linear SVM: minimise ‖w‖₁ + loss, for a loss with a continuous slope.

It is a proximal Newton method. Each step minimises ‖w‖₁ plus the loss's quadratic model by coordinate descent, over
the features that have a weight and those that most want one, and over only the rows where the loss is curved.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, hstack

from widemargin.kernels.compiler import compiled_sums
from widemargin.kernels.matrix import Doubles, Indexes, is_dense, to_dense
from widemargin.kernels.threads import raise_if_cancelled
from widemargin.optimize.relatives.blocks import Cholesky
from widemargin.optimize.relatives.coordinates import shuffle
from widemargin.optimize.relatives.design import Design
from widemargin.optimize.relatives.design_rows import Rows, add_row, row_dot
from widemargin.optimize.relatives.losses import Hinge
from widemargin.optimize.relatives.outcome import Limits, Outcome

_FEWEST_NEW_FEATURES = 64
_VALUES_BETWEEN_INTERRUPTS = 200_000_000
_PASSES_PER_ROUND, _MOST_ROUNDS = 8, 12
_ACCURACY = 0.1
_IDLE_STEPS = 10
_LARGEST_SOLVED_SUPPORT = 600
_SOLVE_FLOPS = 10**8
_DAMPING = 1e-12


class _Quadratic(NamedTuple):
    """The loss's model in the chosen features: −pull · step + ½ ‖Σ step · column‖²."""

    norms: Doubles
    pull: Doubles
    weights: Doubles
    image: Doubles
    """Σ step · column, for the step so far."""


def solve_sparse_weights(design: Design, loss: Hinge, limits: Limits) -> Outcome:
    """The gap is the duality gap as a share of the objective."""
    point, scores, steps = np.zeros((design.width, 1)), np.zeros((design.size, 1)), 0
    objective, idle = loss.value(scores), 0
    while True:
        raise_if_cancelled()
        multipliers = loss.multipliers(scores)
        pull, weights = design.combine(multipliers)[:, 0], point[:, 0]
        feasible = multipliers / max(1.0, np.abs(pull).max())  # The dual asks that no feature's pull exceeds 1.
        gap = max(0.0, 1 - loss.bound(feasible, np.zeros_like(scores)) / objective)
        if gap <= limits.tolerance or steps >= limits.max_steps:
            return Outcome(point, objective, gap, steps, "converged" if gap <= limits.tolerance else "max_iter")

        step = _proximal_step(design, loss.curvature(scores).scale, weights, pull)[:, None]
        change, steps = design.scores(step), steps + 1
        for length in 0.5 ** np.arange(50):
            trial = np.abs(point + length * step).sum() + loss.value(scores + length * change)
            if trial <= objective * (1 + 1e-14):
                break
        idle = idle + 1 if trial > objective * (1 - 1e-13) else 0
        if idle >= _IDLE_STEPS:
            return Outcome(point, objective, gap, steps, "stalled")
        point, scores, objective = point + length * step, scores + length * change, float(trial)


def _proximal_step(design: Design, curvature: Doubles, weights: Doubles, pull: Doubles) -> Doubles:
    used, violation = weights != 0, np.where(weights != 0, np.abs(pull - np.sign(weights)), np.abs(pull) - 1)
    wanting = np.flatnonzero(~used & (violation > 0))
    used[wanting[np.argsort(-violation[wanting], kind="stable")[: max(_FEWEST_NEW_FEATURES, used.sum())]]] = True
    used[-1] = True
    features, rows = np.flatnonzero(used), np.flatnonzero(curvature)
    columns = _scaled_columns(design, features, rows, np.sqrt(curvature[rows]))
    norms = columns.norms + _DAMPING * (1 + curvature.max() * design.column_squares[features])
    passes = min(_PASSES_PER_ROUND, 1 + _VALUES_BETWEEN_INTERRUPTS // columns.value_count)
    model = _Quadratic(norms, pull[features], weights[features], np.zeros(columns.width))
    for _ in range(_MOST_ROUNDS):
        raise_if_cancelled()
        violation_left = _descend(columns.rows, model, passes)
        # Among correlated features, each coordinate's violation is small long before the weights are right.
        if 0 < np.count_nonzero(model.weights) <= _LARGEST_SOLVED_SUPPORT:
            _solve_on_support(columns, model)
        if violation_left <= _ACCURACY * violation.max():
            break
    step = np.zeros(design.width)
    step[features] = model.weights - weights[features]
    return step


def _solve_on_support(columns: Design, model: _Quadratic) -> None:
    """With the signs fixed, the model is a linear system. Approach its solution, dropping weights that reach zero."""
    support = np.flatnonzero(model.weights)
    part, weights = columns.matrix[support], model.weights[support]
    hessian = to_dense(part @ part.T)
    np.fill_diagonal(hessian, model.norms[support])
    residual = model.pull[support] - columns.scores(model.image[:, None])[support, 0] - np.sign(weights)
    for _ in range(1 + _SOLVE_FLOPS // len(support) ** 3):
        if not len(free := np.flatnonzero(weights)):
            break
        step = Cholesky(hessian[np.ix_(free, free)], 1).solve(residual[free])
        reach = np.divide(-weights[free], step, out=np.full(len(free), np.inf), where=step * weights[free] < 0)
        length = min(1.0, reach.min())
        weights[free] = np.where(reach <= length, 0, weights[free] + length * step)
        residual *= 1 - length
        if length == 1:
            break
    change = np.zeros((columns.size, 1))
    change[support, 0], model.weights[support] = weights - model.weights[support], weights
    model.image[:] += columns.combine(change)[:, 0]


def _scaled_columns(design: Design, features: Indexes, rows: Indexes, scale: Doubles) -> Design:
    """A design whose rows have the Hessian as their inner products. The last of `features` is the constant."""
    part, constant = design.matrix[rows][:, features[:-1]], np.full((len(rows), 1), design.constant)
    if is_dense(part):
        columns = (np.hstack([part, constant]) * scale[:, None]).T
    else:
        columns = csr_array((hstack([part, csr_array(constant)], format="csr") * scale[:, None]).T)
    if len(rows) > 4 * len(features) and columns.size > 4 * len(features) ** 2:
        # With many rows, the Hessian's own square root has the same inner products and is far shorter.
        hessian = to_dense(columns @ columns.T)
        size = np.sqrt(hessian.diagonal())[:, None] + 1e-100
        values, vectors = np.linalg.eigh(hessian / size / size.T)
        columns = size * vectors * np.sqrt(values.clip(0))
    return Design(columns, np.arange(len(features)), 0.0, 1)


@compiled_sums
def _descend(columns: Rows, model: _Quadratic, passes: int) -> float:
    """Return the first pass's largest violation."""
    norms, pull, weights, image = model
    order, seed, violation = np.arange(len(weights)), np.zeros(1, np.int64), 0.0
    for done in range(passes):
        shuffle(order, seed)
        for feature in order:
            wanted = norms[feature] * weights[feature] + pull[feature] - row_dot(columns, feature, image)
            best = (wanted - min(max(wanted, -1.0), 1.0)) / norms[feature]
            change = best - weights[feature]
            if change != 0:
                add_row(columns, feature, change, image)
                weights[feature] = best
                violation = violation if done else max(violation, abs(change) * norms[feature])
    return violation
