"""From out-of-fold scores to probabilities: Platt's sigmoid, bent where the rows show that it is too stiff."""

from itertools import combinations

import numpy as np
import scipy  # It imports `optimize` at its first use, which spares other jobs 0.1 s.
from scipy.special import expit

from widemargin.formulations.calibration import fit_sigmoid
from widemargin.kernels.matrix import Doubles, Indexes
from widemargin.model.curves import Calibration

_MOST_SEGMENTS, _RARE_ROWS_PER_SEGMENT = 10, 50
_WILD = 3
_LEAST_SLOPE = 0.02
"""As a share of the sigmoid's. No segment is flat, so probabilities rank rows just as scores do."""
_SMOOTHING = 1.0
"""The precision of a normal prior on the change from one segment's relative slope to the next."""


def _winsorised(scores: Doubles) -> Doubles:
    """One wild cell can give a linear model a score of millions, which would flatten any sigmoid."""
    limit = _WILD * max(1.0, float(np.quantile(np.abs(scores), 0.9, method="lower")) if len(scores) else 0)
    return scores.clip(-limit, limit)


def pair_sigmoids(outputs: Doubles, truth: Indexes, weight: Doubles, class_count: int) -> list[tuple[float, float]]:
    """The slope and offset for each output, from the rows of its two classes."""
    members, sigmoids = [np.flatnonzero(truth == number) for number in range(class_count)], []
    for output, (first, second) in enumerate(combinations(range(class_count), 2)):
        rows, favoured = np.concatenate([members[first], members[second]]), second if class_count == 2 else first
        signs = np.where(truth[rows] == favoured, 1.0, -1.0)
        sigmoids.append(fit_sigmoid(_winsorised(outputs[rows, output]), signs, weight[rows] / weight.mean()))
    return sigmoids


def bent_sigmoid(scores: Doubles, truth: Indexes, weight: Doubles, slope: float, offset: float) -> Calibration | None:
    """Log-odds that are piecewise linear in the score, if they beat the sigmoid by Akaike's criterion."""
    scores, weight, counts = _winsorised(scores), weight / weight.mean(), np.bincount(truth, minlength=2)
    order = np.argsort(scores, kind="stable")
    # With the classes counted alike, the rare one's scores get their share of the knots.
    shares = np.linspace(0, 2, 1 + min(_MOST_SEGMENTS, max(1, int(counts.min()) // _RARE_ROWS_PER_SEGMENT)))
    knots = np.unique(scores[order][(1 / counts[truth[order]]).cumsum().searchsorted(shares).clip(max=len(order) - 1)])
    if len(knots) < 3 or slope <= 0:
        return None
    ramps = slope * (scores[:, None].clip(knots[:-1], knots[1:]) - knots[:-1])
    goals = np.where(truth, (counts[1] + 1) / (counts[1] + 2), 1 / (counts[0] + 2))  # Platt's softened labels.

    def objective(point: Doubles) -> tuple[float, Doubles]:
        log_odds, bends = point[0] + ramps @ point[1:], np.diff(point[1:])
        errors = weight * (expit(log_odds) - goals)
        loss = weight @ (np.logaddexp(0, log_odds) - goals * log_odds) + _SMOOTHING * bends @ bends / 2
        return loss, np.r_[errors.sum(), errors @ ramps - _SMOOTHING * np.diff(bends, prepend=0, append=0)]

    straight = np.r_[slope * knots[0] + offset, np.ones(len(knots) - 1)]
    bounds = [(None, None)] + [(_LEAST_SLOPE, None)] * (len(knots) - 1)
    found = scipy.optimize.minimize(objective, straight, jac=True, method="L-BFGS-B", bounds=bounds)
    if objective(straight)[0] - found.fun < len(knots) - 2:
        return None
    levels = np.r_[found.x[0], slope * found.x[1:] * np.diff(knots)].cumsum()
    return Calibration(tuple(knots.tolist()), tuple(levels.tolist()), log_odds=True)
