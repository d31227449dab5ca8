"""What a model's outputs mean: a class, a number, or whether a row is familiar."""

import math
from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from widemargin.kernels.matrix import Doubles, Indexes
from widemargin.model.curves import Calibration, Interval
from widemargin.model.voting import couple, least_margins, mark_positive, sigmoids, tally_votes
from widemargin.runtime.forks import cached_property

_LARGEST_EXPONENT, _LARGEST_ROOT = 690.0, 1e150
_LARGEST_THRESHOLD = 1e12
_LEAST_PROBABILITY = math.ulp(1.0)  # Where scikit-learn clips a probability before it takes a logarithm.

type TransformName = Literal["log", "log1p", "sqrt", "signed sqrt"]


class Transform(NamedTuple):
    """A regression may be solved for `forward` of its target. `inverse` is finite, and never falls above 0."""

    forward: Callable[[Doubles], Doubles]
    inverse: Callable[[Doubles], Doubles]


TRANSFORMS: dict[TransformName, Transform] = {
    "log": Transform(np.log, lambda values: np.exp(np.minimum(values, _LARGEST_EXPONENT))),
    "log1p": Transform(np.log1p, lambda values: np.expm1(np.minimum(values, _LARGEST_EXPONENT))),
    "sqrt": Transform(np.sqrt, lambda values: np.square(values.clip(0, _LARGEST_ROOT))),
    # As scikit-learn undoes a root: a negative one is squared too.
    "signed sqrt": Transform(np.sqrt, lambda values: np.square(values.clip(-_LARGEST_ROOT, _LARGEST_ROOT))),
}


def plain_labels(labels: NDArray[Any]) -> tuple[Any, ...]:
    """NumPy's labels as Python's. Dates stay as they are: some would turn into integers, and be saved as such."""
    if labels.dtype.kind in "mM":
        return tuple(labels)
    return tuple(label.item() if isinstance(label, np.generic) else label for label in labels.tolist())


class Decision(msgspec.Struct, frozen=True, dict=True, omit_defaults=True, forbid_unknown_fields=True):
    """Two classes have one output, and the second class wins unless it is below `threshold`. More classes have one
    output for each pair, or one for each class. A novelty model has the classes −1 and 1, and a row is 1, familiar, if
    its output is above `threshold`. A regression model has one output for each target.
    """

    task: Literal["classification", "regression", "novelty"]
    classes: tuple[str | bool | int | float, ...] = ()
    break_ties: bool = False
    pair_scores: bool = False
    """Whether `scores` gives the outputs of the pairs, rather than one score for each class."""
    probability: (
        Literal["sigmoid", "coupled", "softmax", "calibrated", "mean", "one-vs-rest", "recalibrated"] | None
    ) = None
    """One output's sigmoid (two classes only), the pairs' sigmoids coupled, the softmax of the classes' scores,
    `calibrations`, or the probabilities of `members`: their mean, each one's for its own class, normalised, or the
    only one's recalibrated, by `calibrations` or else by a softmax of their logarithms."""
    slopes: tuple[float, ...] = ()
    offsets: tuple[float, ...] = ()
    """1 / (1 + exp(−slope f − offset)) is the probability of the class that a positive f favours."""
    label_by: Literal["score", "probability"] = "score"
    target_shift: float = 0.0
    target_scale: float = 1.0
    per_class: bool = False
    """Whether each of three or more classes has an output of its own, and the largest wins."""
    target_count: int = 1
    threshold: float = 0.0
    """For two classes, the output at which the label changes. `scores` are measured from it."""
    positive: int = 1
    """The position of the class that precision, recall and `probability_threshold` are about."""
    calibrations: tuple[Calibration, ...] = ()
    """One, from the output to the second class's probability; or one for each class's score, and then normalised."""
    target_transform: TransformName | None = None
    """Undone after the scale and the shift."""
    target_low: float | None = None
    target_high: float | None = None
    """Predictions and intervals are clipped to these."""
    interval: Interval | None = None
    softmax_slope: float = 1.0
    """The inverse of the softmax's temperature."""
    cutoff: float | None = None
    """scikit-learn's kind of threshold, which leaves the scores alone: the second of two classes wins from this score
    up or, if labels go by probability, from this probability up."""
    members: tuple["Decision", ...] = ()
    """An imported ensemble. Each member has outputs of its own, in turn."""

    def __post_init__(self) -> None:
        count = len(self.classes)
        if not {"classification": count >= 2, "regression": count == 0, "novelty": count == 2}[self.task]:
            raise ValueError(f"a {self.task} model cannot have {count} classes")
        if self.target_count < 1 or (count and self.target_count > 1):
            raise ValueError(f"a {self.task} model cannot have {self.target_count} targets")
        if self.per_class and (count < 3 or self.break_ties or self.pair_scores):
            raise ValueError("one output for each class needs three classes or more, and no rule for pairs")
        if (self.threshold, self.positive) != (0, 1) and (count != 2 or self.positive not in (0, 1)):
            raise ValueError("a threshold and a positive class need two classes")
        if self.threshold and self.label_by == "probability":
            raise ValueError("labels follow either a threshold or the most probable class")
        if count and (self.target_transform or self.interval or self._is_clipped):
            raise ValueError("only a regression has a target's transform, bounds or interval")
        if self.interval and self.target_count > 1:
            raise ValueError("an interval needs a single target")
        bounds = [bound for bound in (self.target_low, self.target_high) if bound is not None]
        if bounds != sorted(bounds):
            raise ValueError("the target's bounds must run from low to high")
        numbers = *self.slopes, *self.offsets, self.target_shift, self.target_scale, self.threshold, *bounds
        numbers += self.softmax_slope, self.cutoff or 0
        if not all(map(math.isfinite, numbers)):
            raise ValueError("the sigmoids, the threshold and the target's scaling must be finite")
        if self.cutoff is not None and (self.task != "classification" or count != 2 or self.threshold):
            raise ValueError("a cutoff needs a classifier of two classes, with no other threshold")
        self._check_probabilities(count)
        self._check_members(count)

    def _check_probabilities(self, count: int) -> None:
        is_calibrated = self.probability == "calibrated" or (
            self.probability == "recalibrated" and bool(self.calibrations)
        )
        if len(self.calibrations) != is_calibrated * (1 if count == 2 else count):
            raise ValueError("calibrated probabilities need one curve for two classes, or else one for each class")
        if self.per_class and self.probability in ("coupled", "mean", "recalibrated"):
            raise ValueError(f"with an output for each class, probabilities are a softmax, not {self.probability}")
        if self.probability == "softmax" and (count < 3 or self.pair_scores):
            raise ValueError("a softmax needs a score for each of three classes or more")
        sigmoid_count = self.output_count if self.probability in ("sigmoid", "coupled") else 0
        if not len(self.slopes) == len(self.offsets) == sigmoid_count:
            raise ValueError("probabilities need one sigmoid for each output, and a softmax needs none")
        if self.probability and (not count or (self.probability == "sigmoid" and count != 2)):
            raise ValueError(f"{self.probability} probabilities do not suit {count} classes")
        if self.label_by == "probability" and not self.probability:
            raise ValueError("labelling by probability needs a model with probabilities")

    def _check_members(self, count: int) -> None:
        if bool(self.members) != (self.probability in ("mean", "one-vs-rest", "recalibrated")):
            raise ValueError("an ensemble, and no other model, has the probabilities of its members")
        if self.probability == "recalibrated" and len(self.members) > 1:
            raise ValueError("only one member's probabilities can be recalibrated")
        is_whole = self.probability in ("mean", "recalibrated")
        for member in self.members:
            if len(member.classes) != (count if is_whole else 2) or not member.probability or member.pair_scores:
                raise ValueError("an ensemble's members need probabilities and a score for each class")
        if is_whole and self.label_by != "probability":
            raise ValueError("an ensemble that averages or recalibrates probabilities labels by them")
        if self.probability == "one-vs-rest" and not (self.per_class and len(self.members) == count):
            raise ValueError("one-vs-rest needs a member for each of three classes or more")

    @cached_property
    def _is_clipped(self) -> bool:
        return self.target_low is not None or self.target_high is not None

    @property
    def is_affine(self) -> bool:
        """Whether a regression's prediction is just its output, scaled and shifted."""
        return not (self.target_transform or self._is_clipped)

    @property
    def probability_threshold(self) -> float | None:
        """The probability of the `positive` class from which it is predicted."""
        if not self.probability or len(self.classes) != 2:
            return None
        if self.label_by == "probability":
            return 0.5 if self.cutoff is None else self.cutoff if self.positive else 1 - self.cutoff
        return float(f"{self.probabilities(np.array([[self.cutoff or self.threshold]]))[0, self.positive]:.10g}")

    def threshold_at(self, probability: float) -> float:
        """The `threshold` that predicts the `positive` class just where it has at least this probability."""
        low, high = -_LARGEST_THRESHOLD, _LARGEST_THRESHOLD
        while low < (middle := (low + high) / 2) < high:
            is_positive = self.probabilities(np.array([[middle]]))[0, self.positive] >= probability
            low, high = (low, middle) if is_positive == self.positive else (middle, high)
        return high

    @property
    def output_count(self) -> int:
        if self.members:
            return sum(member.output_count for member in self.members)
        if self.task == "regression":
            return self.target_count
        return len(self.classes) if self.per_class else math.comb(len(self.classes), 2)

    @cached_property
    def labels(self) -> NDArray[Any]:
        return np.array(self.classes)

    @cached_property
    def _sigmoids(self) -> tuple[Doubles, Doubles]:
        """With two classes, a positive output favours the second, but a share is the first's, or one for each."""
        signs = [1.0] if len(self.classes) > 2 else [-1.0] if self.probability == "coupled" else [-1.0, 1.0]
        return np.multiply(self.slopes, signs), np.multiply(self.offsets, signs)

    def winners(self, outputs: Doubles) -> Indexes:
        """Each row's position in `classes`. A tied vote goes to the first class, unless ties are broken by score."""
        if self.label_by == "probability":
            outputs = self.probabilities(outputs)
            if self.cutoff is not None:
                return (outputs[:, 1] >= self.cutoff).astype(np.int64)
        elif len(self.classes) == 2:
            marks = np.empty(len(outputs), np.int64)
            least = math.nextafter(self.threshold, math.inf) if self.task == "novelty" else float(self.threshold)
            mark_positive(outputs, self.cutoff or least, marks)
            return marks
        elif not self.per_class:
            outputs = tally_votes(outputs, len(self.classes), self.break_ties)
        elif self.members:
            outputs = self.scores(outputs)
        positions: Indexes = outputs.argmax(axis=1)
        return positions

    def scores(self, outputs: Doubles) -> Doubles:
        """scikit-learn's `decision_function`; for regression, the prediction."""
        if self.task == "regression":
            values = outputs[:, 0] if self.target_count == 1 else outputs
            is_scaled = self.target_scale != 1 or self.target_shift != 0
            values = values * self.target_scale + self.target_shift if is_scaled else values
            if self.target_transform:
                values = TRANSFORMS[self.target_transform].inverse(values)
            return self._clipped(values)
        if self.members:
            scores = [member.scores(part) for member, part in self._by_member(outputs)]
            return np.column_stack(scores) if self.per_class else _mean(scores)
        if len(self.classes) == 2:
            return outputs[:, 0] - self.threshold if self.threshold else outputs[:, 0]
        return outputs if self.pair_scores or self.per_class else tally_votes(outputs, len(self.classes), True)

    def _clipped(self, values: Doubles) -> Doubles:
        return np.clip(values, self.target_low, self.target_high) if self._is_clipped else values

    def outputs_for(self, targets: Doubles) -> Doubles:
        """A regression's targets in the units of its output."""
        if self.target_transform:
            targets = TRANSFORMS[self.target_transform].forward(targets)
        return (targets - self.target_shift) / self.target_scale

    def intervals(self, outputs: Doubles) -> Doubles:
        assert self.interval is not None
        return self._clipped(self.interval.around(self.scores(outputs)))

    def probabilities(self, outputs: Doubles) -> Doubles:
        if self.probability == "recalibrated":
            return self._recalibrated(self.members[0].probabilities(outputs))
        if self.calibrations:
            is_by_pairs = len(self.classes) > 2 and not self.per_class
            return self._calibrated(tally_votes(outputs, len(self.classes), True) if is_by_pairs else outputs)
        if self.members:
            return self._of_members(outputs)
        if self.probability == "softmax":
            return _softmax(self.scores(outputs) * self.softmax_slope)
        shares = sigmoids(outputs, *self._sigmoids)
        return couple(shares, len(self.classes)) if self.probability == "coupled" else shares

    def _by_member(self, outputs: Doubles) -> Iterator[tuple["Decision", Doubles]]:
        end = 0
        for member in self.members:
            yield member, np.ascontiguousarray(outputs[:, end : (end := end + member.output_count)])

    def _of_members(self, outputs: Doubles) -> Doubles:
        each = [member.probabilities(part) for member, part in self._by_member(outputs)]
        if not self.per_class:
            return _mean(each)
        shares = np.column_stack([probabilities[:, 1] for probabilities in each])
        totals = shares.sum(axis=1, keepdims=True)
        shares /= np.where(totals, totals, 1)  # As in scikit-learn, zeros stay if every member gives one.
        return shares

    def _recalibrated(self, shares: Doubles) -> Doubles:
        """Curves that give log-odds also take them."""
        clipped = shares.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
        if len(self.classes) == 2:
            clipped[:, 0] = 1 - clipped[:, 1]
        if not self.calibrations:
            return _softmax(np.log(clipped) * self.softmax_slope)
        return self._calibrated(np.log(clipped / (1 - clipped)) if self.calibrations[0].log_odds else shares)

    def _calibrated(self, scores: Doubles) -> Doubles:
        """The last column is the second class's, if there are two."""
        if len(self.classes) == 2:
            second = self.calibrations[0].probabilities(scores[:, -1])
            return np.column_stack([1 - second, second])
        shares = np.column_stack([curve.probabilities(s) for curve, s in zip(self.calibrations, scores.T, strict=True)])
        shares[~shares.any(axis=1)] = 1
        shares /= shares.sum(axis=1, keepdims=True)
        return shares

    def margins(self, outputs: Doubles, positions: Indexes) -> Doubles:
        """Each row's functional margin y f, were its class `classes[position]`: the least over that class's pairs.

        With one output for each class, it is half the lead over the best rival, so 1 for outputs of 1 and −1.
        """
        if self.members and not self.per_class:
            return _mean([member.margins(part, positions) for member, part in self._by_member(outputs)])
        if self.per_class:
            outputs = self.scores(outputs)
            own = np.arange(len(self.classes)) == positions[:, None]
            lead: Doubles = outputs[own] - np.where(own, -np.inf, outputs).max(axis=1)
            return lead / 2
        count = len(self.classes)
        return least_margins(outputs, np.asarray(positions, np.int64), count, -1.0 if count == 2 else 1.0)


def _softmax(logits: Doubles) -> Doubles:
    odds: Doubles = np.exp(logits - logits.max(axis=1, keepdims=True))
    odds /= odds.sum(axis=1, keepdims=True)
    return odds


def _mean(parts: list[Doubles]) -> Doubles:
    """Summed in the members' order, which NumPy's own mean does not promise for every shape."""
    return sum(parts[1:], parts[0]) / len(parts)
