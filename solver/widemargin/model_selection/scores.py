"""How good predictions are.

Every score is built on the weighted mean of one term for each row. Two models can then be compared row by row, which
tells them apart on far fewer rows than their totals would.
"""

import math
import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from widemargin.errors import InputError
from widemargin.kernels.matrix import Doubles, Indexes
from widemargin.model_selection.observed import UNSEEN, Observed


def _hits(observed: Observed) -> Doubles:
    return np.asarray(observed.truth == observed.predictions, np.float64)


def _class_shares(labels: Indexes, weight: Doubles, size: int = 0) -> Doubles:
    return np.bincount(labels, weight, size) / float(weight.sum())


def _balanced(terms: Doubles, observed: Observed) -> Doubles:
    """Reweighted so that each class counts alike."""
    truth = observed.truth - UNSEEN
    shares = _class_shares(truth, observed.weight)
    return terms / (np.count_nonzero(shares) * np.where(shares > 0, shares, 1)[truth])  # type: ignore[no-any-return]


def _macro_f1(observed: Observed) -> Doubles:
    """The mean over classes of 2 hits / (true + predicted), plus each row's first-order effect on it."""
    truth, predicted, hits = observed.truth - UNSEEN, observed.predictions - UNSEEN, _hits(observed)
    size, weight = 1 + max(truth.max(), predicted.max()), observed.weight
    totals = _class_shares(truth, weight, size) + _class_shares(predicted, weight, size)
    inverse = np.divide(1, totals, out=np.zeros(size), where=totals > 0)
    f1 = 2 * np.bincount(truth, hits * weight / weight.sum(), size) * inverse
    effect = (2 * hits - f1[truth]) * inverse[truth] - f1[predicted] * inverse[predicted]
    return (f1.sum() + effect) / np.count_nonzero(totals)  # type: ignore[no-any-return]


def _roc_auc(observed: Observed) -> Doubles:
    """The share of the other class that each row is ranked correctly against, as in DeLong's test."""
    assert observed.scores is not None
    is_positive, (_, rank) = observed.truth == 1, np.unique(observed.scores, return_inverse=True)
    below = []
    for side in (~is_positive, is_positive):
        shares = _class_shares(rank, observed.weight * side)
        below.append((shares.cumsum() - shares / 2)[rank])
    return _balanced(np.where(is_positive, below[0], 1 - below[1]), observed)


def _share_of_hits(observed: Observed, labels: Indexes) -> Doubles:
    """Of the rows with each of these labels, the share that are right, plus each row's first-order effect on it.

    It is the positive class's or, with more than two classes, the mean over classes.
    """
    truth, predicted, labels = (each - UNSEEN for each in (observed.truth, observed.predictions, labels))
    size, weight, hits = 3 + int(max(truth.max(), predicted.max())), observed.weight, _hits(observed)
    counts = np.bincount(np.r_[truth, predicted], np.tile(weight, 2), size) > 0
    if observed.positive is not None:
        counts = np.arange(size) == observed.positive - UNSEEN
    totals = _class_shares(labels, weight, size)
    inverse = np.divide(counts, totals, out=np.zeros(size), where=totals > 0)
    shares = np.bincount(labels, hits * weight / weight.sum(), size) * inverse
    return (shares.sum() + (hits - shares[labels]) * inverse[labels]) / max(1, counts.sum())  # type: ignore[no-any-return]


def _average_precision(observed: Observed) -> Doubles:
    """Each positive row's precision, were the threshold at its score."""
    assert observed.scores is not None
    positive = 1 if observed.positive is None else observed.positive
    is_positive, weight = observed.truth == positive, observed.weight
    _, rank = np.unique((1 - 2 * positive) * observed.scores, return_inverse=True)
    found, flagged = np.bincount(rank, weight * is_positive).cumsum(), np.bincount(rank, weight).cumsum()
    precisions: Doubles = (found / np.maximum(flagged, sys.float_info.min))[rank]
    return np.where(is_positive, precisions * (weight.sum() / found[-1]), 0.0)


def _log_likelihood(observed: Observed) -> Doubles:
    assert observed.likelihood is not None
    return np.log(np.maximum(observed.likelihood, sys.float_info.epsilon))


def _errors(observed: Observed) -> Doubles:
    return np.abs(observed.predictions - observed.truth)  # type: ignore[no-any-return]


def _r2(observed: Observed) -> Doubles:
    truth, squares = observed.truth, _errors(observed) ** 2
    variance = np.average((truth - np.average(truth, weights=observed.weight)) ** 2, weights=observed.weight)
    return 1 - squares / variance if np.ptp(truth) else np.full(len(truth), float(not squares.any()))


def _is_ranked(observed: Observed) -> bool:
    return observed.scores is not None and np.unique(observed.truth[observed.weight > 0]).tolist() == [0, 1]


class Score(NamedTuple):
    name: str
    is_regression: bool
    terms: Callable[[Observed], Doubles]
    """One value for each row; higher is better."""
    is_loss: bool = False
    """If so the terms are negated, and a lower score is better."""
    is_root: bool = False
    suits: Callable[[Observed], bool] | None = None
    needs: str = ""
    weighs_classes_alike: bool = False

    def from_mean(self, mean: float) -> float:
        value = 0.0 - mean if self.is_loss else min(mean, 1.0)  # Rounding can take a perfect score past 1.
        return math.sqrt(max(0.0, value)) if self.is_root else value

    def applies_to(self, observed: Observed) -> bool:
        return self.suits is None or self.suits(observed)

    def contributions(self, observed: Observed) -> Doubles:
        """The terms, weighted so that their plain mean is the right one."""
        if not self.applies_to(observed):
            raise InputError(f"the score {self.name} needs {self.needs}")
        return self.terms(observed) * (observed.weight / observed.weight.mean())

    def of(self, observed: Observed) -> float:
        return self.from_mean(float(self.contributions(observed).mean()))


_BOTH_CLASSES = "two classes, and rows of both in every part scored"
SCORES = {
    score.name: score
    for score in (
        Score("accuracy", False, _hits),
        Score(
            "balanced_accuracy", False, lambda observed: _balanced(_hits(observed), observed), weighs_classes_alike=True
        ),
        Score("f1", False, _macro_f1, weighs_classes_alike=True),
        Score(
            "precision",
            False,
            lambda observed: _share_of_hits(observed, observed.predictions),
            weighs_classes_alike=True,
        ),
        Score("recall", False, lambda observed: _share_of_hits(observed, observed.truth), weighs_classes_alike=True),
        Score("roc_auc", False, _roc_auc, suits=_is_ranked, needs=_BOTH_CLASSES),
        Score("average_precision", False, _average_precision, suits=_is_ranked, needs=_BOTH_CLASSES),
        Score(
            "log_loss",
            False,
            _log_likelihood,
            is_loss=True,
            suits=lambda observed: observed.likelihood is not None,
            needs="a model with probabilities",
        ),
        Score("r2", True, _r2),
        Score("rmse", True, lambda observed: -(_errors(observed) ** 2), is_loss=True, is_root=True),
        Score("mae", True, lambda observed: -_errors(observed), is_loss=True),
    )
}


def scores_for(is_regression: bool) -> list[Score]:
    """The default comes first."""
    return [score for score in SCORES.values() if score.is_regression == is_regression]


def chosen_score(name: str | None, is_regression: bool) -> Score:
    suitable = scores_for(is_regression)
    score = suitable[0] if name is None else SCORES.get(name.replace("-", "_"))
    if score is None or score not in suitable:
        raise InputError(f"the score {name!r} does not suit this model; use {', '.join(s.name for s in suitable)}")
    return score


def all_scores(observed: Observed, is_regression: bool) -> dict[str, float]:
    return {score.name: score.of(observed) for score in scores_for(is_regression) if score.applies_to(observed)}
