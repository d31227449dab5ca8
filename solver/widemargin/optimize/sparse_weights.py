"""The L1-penalised linear SVM: minimise ‖w‖₁ + loss, for a loss with a continuous slope.

It is a proximal Newton method. Each step minimises ‖w‖₁ plus the loss's quadratic model by coordinate descent, over
the features that have a weight and those that most want one, and over only the rows where the loss is curved.
"""

import numpy as np
from scipy.sparse import csr_array, hstack

from widemargin.kernels.compiler import compiled_sums
from widemargin.kernels.matrix import Doubles, Indexes, is_dense
from widemargin.kernels.threads import raise_if_cancelled
from widemargin.optimize.coordinates import shuffle
from widemargin.optimize.design import Design
from widemargin.optimize.design_rows import Rows, add_row, row_dot
from widemargin.optimize.losses import Hinge
from widemargin.optimize.outcome import Limits, Outcome

_FEWEST_NEW_FEATURES = 64
_VALUES_PER_STEP = 200_000_000
_MOST_PASSES = 10_000
_DAMPING = 1e-10


def solve_sparse_weights(design: Design, loss: Hinge, limits: Limits) -> Outcome:
    """The gap is the duality gap as a share of the objective."""
    point, scores, steps = np.zeros((design.width, 1)), np.zeros((design.size, 1)), 0
    objective = loss.value(scores)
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
        if not step.any() or length < 1e-12:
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
    passes = min(_MOST_PASSES, 1 + _VALUES_PER_STEP // columns.value_count)
    moved, step = weights[features], np.zeros(design.width)
    _descend(columns.rows, columns.width, norms, pull[features], moved, passes, 0.05 * violation.max())
    step[features] = moved - weights[features]
    return step


def _scaled_columns(design: Design, features: Indexes, rows: Indexes, scale: Doubles) -> Design:
    """A design whose rows have the Hessian as their inner products. The last of `features` is the constant."""
    part, constant = design.matrix[rows][:, features[:-1]], np.full((len(rows), 1), design.constant)
    if is_dense(part):
        columns = (np.hstack([part, constant]) * scale[:, None]).T
    else:
        columns = csr_array((hstack([part, csr_array(constant)], format="csr") * scale[:, None]).T)
    if is_dense(part) or (columns.nnz > len(features) ** 2 / 2 and len(rows) > 4 * len(features)):
        # With many rows, the Hessian's own square root has the same inner products and is far shorter.
        hessian = columns @ columns.T
        hessian = hessian if is_dense(hessian) else hessian.toarray()
        size = np.sqrt(hessian.diagonal())[:, None] + 1e-100
        values, vectors = np.linalg.eigh(hessian / size / size.T)
        columns = size * vectors * np.sqrt(values.clip(0))
    return Design(columns, np.arange(len(features)), 0.0, 1)


@compiled_sums
def _descend(
    columns: Rows, length: int, norms: Doubles, pull: Doubles, weights: Doubles, passes: int, tolerance: float
) -> None:
    image, order, seed = np.zeros(length), np.arange(len(weights)), np.zeros(1, np.int64)
    for _ in range(passes):
        shuffle(order, seed)
        violation = 0.0
        for feature in order:
            wanted = norms[feature] * weights[feature] + pull[feature] - row_dot(columns, feature, image)
            best = (wanted - min(max(wanted, -1.0), 1.0)) / norms[feature]
            change = best - weights[feature]
            if change != 0:
                add_row(columns, feature, change, image)
                weights[feature], violation = best, max(violation, abs(change) * norms[feature])
        if violation <= tolerance:
            return
