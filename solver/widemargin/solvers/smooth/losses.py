"""The losses that Newton's method minimises. Each is a sum over rows of a convex function of the row's scores.

A row's multiplier is minus the slope of its loss. At the optimum it is the row's coefficient in the model.
"""

from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import expit, log_softmax, softmax

from widemargin.kernels.matrix import Doubles
from widemargin.runtime.compiler import compiled, helper


class Curvature(NamedTuple):
    """For each row, the Hessian scale · (diag p − p pᵀ) with the shares p, or scale · I if there are none."""

    scale: Doubles
    shares: Doubles | None = None
    has_few_shares: bool = False
    """Whether most shares are zero."""

    @property
    def diagonal(self) -> Doubles:
        """One column if all outputs have the same."""
        return self.scale[:, None] * (1 if self.shares is None else self.shares * (1 - self.shares))

    def matvec(self, change: Doubles, rows: slice = slice(None)) -> Doubles:
        if self.shares is None:
            return self.scale[rows, None] * change
        shares = self.shares[rows]
        centred: Doubles = change - np.einsum("ij,ij->i", shares, change)[:, None]
        return self.scale[rows, None] * shares * centred


class Loss(Protocol):
    def value(self, scores: Doubles) -> float: ...

    def multipliers(self, scores: Doubles) -> Doubles: ...

    def curvature(self, scores: Doubles) -> Curvature: ...


class Squares(NamedTuple):
    """½ cost ‖targets − f‖²."""

    targets: Doubles
    cost: Doubles

    def value(self, scores: Doubles) -> float:
        return float(np.vdot(self.multipliers(scores), self.targets - scores)) / 2

    def multipliers(self, scores: Doubles) -> Doubles:
        return self.cost[:, None] * (self.targets - scores)

    def curvature(self, scores: Doubles) -> Curvature:
        return Curvature(self.cost)


class Logistic(NamedTuple):
    """negative · log(1 + exp f) + positive · log(1 + exp −f), where each is a column of the rows' costs."""

    negative: Doubles
    positive: Doubles

    def value(self, scores: Doubles) -> float:
        return float((self.negative * np.logaddexp(0, scores) + self.positive * np.logaddexp(0, -scores)).sum())

    def multipliers(self, scores: Doubles) -> Doubles:
        return self.positive * expit(-scores) - self.negative * expit(scores)  # type: ignore[no-any-return]

    def curvature(self, scores: Doubles) -> Curvature:
        return Curvature(((self.negative + self.positive) * expit(scores) * expit(-scores))[:, 0])


class Softmax(NamedTuple):
    """−Σ costs · log softmax(f), with a cost for each row and class."""

    costs: Doubles

    def value(self, scores: Doubles) -> float:
        return -float(np.vdot(self.costs, log_softmax(scores, axis=1)))

    def multipliers(self, scores: Doubles) -> Doubles:
        return self.costs - self.costs.sum(axis=1, keepdims=True) * softmax(scores, axis=1)  # type: ignore[no-any-return]

    def curvature(self, scores: Doubles) -> Curvature:
        return Curvature(self.costs.sum(axis=1), softmax(scores, axis=1))


class Hinge(NamedTuple):
    """The largest β (target − f) − ε |β| − ½ smoothing β², over lower ≤ β ≤ upper. It has one output.

    With no smoothing it is the hinge or the ε-insensitive loss, and with no finite bound but zero it is their square.
    """

    target: Doubles
    lower: Doubles
    upper: Doubles
    smoothing: Doubles
    epsilon: float

    def value(self, scores: Doubles) -> float:
        return self.bound(self.multipliers(scores), scores)

    def bound(self, multipliers: Doubles, scores: Doubles) -> float:
        """The expression above at these multipliers, so at most the loss."""
        beta = multipliers[:, 0]
        return float(
            beta @ (self.target - scores[:, 0] - self.smoothing / 2 * beta) - self.epsilon * np.abs(beta).sum()
        )

    def multipliers(self, scores: Doubles) -> Doubles:
        multipliers = np.empty_like(scores)
        _best_multipliers(self, scores, multipliers)
        return multipliers

    def curvature(self, scores: Doubles) -> Curvature:
        beta = self.multipliers(scores)[:, 0]
        return Curvature(((self.lower < beta) & (beta < self.upper) & (beta != 0)) / self.smoothing)

    def feasible(self, multipliers: Doubles) -> Doubles:
        """Those of another C, within these bounds."""
        return multipliers.clip(self.lower[:, None], self.upper[:, None])

    def smoothed(self, multipliers: Doubles, width: float) -> "Hinge":
        """Less a penalty for leaving these multipliers, which smooths each kink over `width` units of score."""
        extra = width / np.maximum(self.upper, -self.lower)
        return self._replace(target=self.target + extra * multipliers[:, 0], smoothing=self.smoothing + extra)


@helper
def best_multiplier(loss: Hinge, row: int, residual: float, smoothing: float) -> float:
    """The β within the row's bounds that maximises β residual − ε |β| − ½ smoothing β²."""
    excess = residual - min(max(residual, -loss.epsilon), loss.epsilon)
    return min(max(excess / max(smoothing, 1e-300), loss.lower[row]), loss.upper[row])


@compiled
def _best_multipliers(loss: Hinge, scores: Doubles, out: Doubles) -> None:
    for row in range(len(scores)):
        out[row, 0] = best_multiplier(loss, row, loss.target[row] - scores[row, 0], loss.smoothing[row])


class MulticlassHinge(NamedTuple):
    """Crammer and Singer's loss: the largest β · (target − f) − ½ smoothing ‖β‖², over β ≤ upper with Σ β = 0.

    `upper` is the row's cost at its class and zero elsewhere, and `target` starts as one at its class.
    """

    target: Doubles
    upper: Doubles
    smoothing: Doubles

    def value(self, scores: Doubles) -> float:
        if self.smoothing.any():
            return self.bound(self.multipliers(scores), scores)
        residual = self.target - scores
        return float(np.vdot(self.upper, residual - residual.min(axis=1, keepdims=True)))

    def bound(self, multipliers: Doubles, scores: Doubles) -> float:
        return float(np.vdot(multipliers, self.target - scores - self.smoothing / 2 * multipliers))

    def multipliers(self, scores: Doubles) -> Doubles:
        multipliers = self.target - scores
        _best_class_multipliers(self, multipliers)
        return multipliers

    def curvature(self, scores: Doubles) -> Curvature:
        free = self.multipliers(scores) < self.upper
        count = np.maximum(1, free.sum(axis=1))
        curved = (count > 1) * count
        return Curvature(curved / self.smoothing[:, 0], free / count[:, None], 4 * int(curved.sum()) < free.size)

    def feasible(self, multipliers: Doubles) -> Doubles:
        """Those of another C, with each row scaled down to its bound, so that it still sums to zero."""
        bounds, own = self.upper.max(axis=1, keepdims=True), multipliers.max(axis=1, keepdims=True)
        scaled: Doubles = multipliers * (bounds / np.maximum(own, bounds))
        return scaled.clip(max=self.upper)

    def smoothed(self, multipliers: Doubles, width: float) -> "MulticlassHinge":
        extra = width / self.upper.sum(axis=1, keepdims=True)
        return MulticlassHinge(self.target + extra * multipliers, self.upper, self.smoothing + extra)


@helper
def to_best_multipliers(residual: Doubles, upper: Doubles, smoothing: float) -> None:
    """Overwrite a residual with the β ≤ upper, of sum zero, that maximises β · residual − ½ smoothing ‖β‖².

    β = min(upper, residual / smoothing + level). Michelot's method finds the level: assume that all are free, bound
    those that pass their bound, and repeat.
    """
    level, free = -np.inf, len(residual) + 1
    for output in range(len(residual)):
        residual[output] /= max(smoothing, 1e-100)
    while True:
        total, count = 0.0, 0
        for output in range(len(residual)):
            is_free = residual[output] + level < upper[output]
            total, count = total + (residual[output] if is_free else upper[output]), count + is_free
        if not 0 < count < free:
            break
        level, free = -total / count, count
    for output in range(len(residual)):
        residual[output] = min(upper[output], residual[output] + level)


@compiled
def _best_class_multipliers(loss: MulticlassHinge, residuals: Doubles) -> None:
    for row in range(len(residuals)):
        to_best_multipliers(residuals[row], loss.upper[row], loss.smoothing[row, 0])
