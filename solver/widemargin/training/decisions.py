"""The rules that turn outputs into answers, fitted to out-of-fold predictions.

They are a threshold and a calibration for two classes, a lift for any of more classes that would never be predicted,
and for a regression its bounds, its interval and the correction of a transform's bias.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace as changed

from widemargin.kernels.matrix import Doubles
from widemargin.model.decision import Decision
from widemargin.model.model import Model
from widemargin.model_selection.calibration import bent_sigmoid, pair_sigmoids
from widemargin.model_selection.configuration import Configuration
from widemargin.model_selection.folds import HeldOut
from widemargin.model_selection.intervals import conformal_interval
from widemargin.model_selection.observed import Observed, observe_outputs
from widemargin.model_selection.smooth_loss import retransformation_factor
from widemargin.model_selection.thresholds import CRITERIA, best_cut, can_rank, strictest_cut
from widemargin.text import shown
from widemargin.training.plan import TrainingPlan, is_stationary
from widemargin.training.preprocessing import TrainingData

_LEAST_SHARE_AT_A_BOUND, _FEWEST_ROWS_AT_A_BOUND = 0.01, 5
_FEWEST_ROWS_TO_LIFT = 10

type Note = Callable[[str], None]


class Rules(NamedTuple):
    fields: dict[str, Any]
    """Of the model's `Decision`."""
    factor: float = 1.0
    """Multiplies the predictions of a regression whose target was transformed."""
    lifts: Doubles | None = None
    """Added to the outputs."""
    probability_threshold: float | None = None
    is_fixed: bool = False
    """Whether nothing was fitted, so that the folds' models already followed these rules."""

    def applied_to(self, model: Model) -> Model:
        """A fold that lacks a class has other outputs, so it gets no rule that is about them."""
        decision, expansion = model.decision, model.expansion
        if (
            max(len(self.fields.get("slopes", ())), np.size(() if self.lifts is None else self.lifts))
            > decision.output_count
        ):
            return model
        shift, scale = decision.target_shift, decision.target_scale
        if decision.target_transform == "sqrt":
            decision = changed(decision, target_shift=shift * self.factor**0.5, target_scale=scale * self.factor**0.5)
        elif decision.target_transform:
            decision = changed(decision, target_shift=shift + math.log(self.factor))
        if self.lifts is not None:
            expansion = replace(expansion, intercepts=expansion.intercepts + self.lifts)
        return replace(model, expansion=expansion, decision=self._decision(decision))

    def _decision(self, decision: Decision) -> Decision:
        decision = changed(decision, **self.fields)
        if self.probability_threshold is not None and decision.probability:
            return changed(decision, threshold=decision.threshold_at(self.probability_threshold))
        if self.lifts is None or not decision.slopes:
            return decision
        return changed(decision, offsets=tuple((decision.offsets - self.lifts * decision.slopes).tolist()))

    def observed(self, fold: HeldOut) -> Observed:
        """What the fold's model would have answered under these rules."""
        observed, outputs, decision, _ = fold
        if decision.task == "regression":
            decision, outputs = Decision("regression"), self.factor * observed.predictions[:, None]
        elif outputs is None or self.is_fixed:
            return observed
        outputs = outputs if self.lifts is None else outputs + self.lifts
        return observe_outputs(self._decision(decision), outputs, observed.truth, observed.weight)


def fixed_rules(plan: TrainingPlan, data: TrainingData, configuration: Configuration, calibrates: bool) -> Rules:
    """Those that need no held-out rows. Only a kernel that does not extrapolate is held to the target's bounds."""
    if data.task == "classification":
        fields: dict[str, Any] = {} if calibrates else {"label_by": plan.label_by}
        fields |= {"positive": plan.positive_position(data)} if len(data.classes) == 2 else {}
        return Rules(fields, probability_threshold=plan.threshold, is_fixed=True)
    kernel = (plan.kind.estimator().get_params() | configuration.parameters).get("kernel", "linear")
    if data.task == "novelty" or data.is_plain or not is_stationary([kernel]):
        return Rules({}, is_fixed=True)
    top = _bound(-data.target)
    return Rules({"target_low": _bound(data.target), "target_high": None if top is None else 0.0 - top}, is_fixed=True)


def _bound(target: Doubles) -> float | None:
    """The least value if rows pile up there, as at a cap; otherwise 0 if nothing is negative."""
    low, piled = float(target.min()), np.count_nonzero(target == target.min())
    if piled >= max(_FEWEST_ROWS_AT_A_BOUND, _LEAST_SHARE_AT_A_BOUND * len(target)):
        return low
    return 0.0 if low >= 0 else None


def fitted_rules(
    fixed: Rules, plan: TrainingPlan, data: TrainingData, folds: list[HeldOut], calibrates: bool, note: Note
) -> Rules:
    observed, decision = Observed.joined([fold.observed for fold in folds]), folds[0].decision
    rules, count = fixed._replace(is_fixed=False), len(data.classes)
    if data.task == "regression":
        if decision.target_transform and plan.score.name != "mae":
            rules = rules._replace(factor=retransformation_factor(observed))
        if plan.interval is None:
            return rules
        interval = conformal_interval(Observed.joined(list(map(rules.observed, folds))), plan.interval)
        return rules._replace(fields=rules.fields | {"interval": interval})
    parts = [fold.outputs for fold in folds if fold.outputs is not None and len(fold.decision.classes) == count]
    if len(parts) < len(folds):
        return fixed
    outputs = np.concatenate(parts)
    if count == 2:
        calibration = _calibration(data, observed, outputs)
        fields = calibration | {"label_by": plan.label_by} if calibrates else {}
        if plan.fits_threshold(data) and calibration["slopes"] != (0.0,):  # A cut among useless scores follows noise.
            fields["threshold"] = _threshold(plan, data, changed(decision, **calibration), observed, parts, note)
        return rules._replace(fields=rules.fields | fields)
    if calibrates:
        slopes, offsets = zip(*pair_sigmoids(outputs, observed.truth, observed.weight, count), strict=True)
        rules = Rules({"probability": "coupled", "slopes": slopes, "offsets": offsets, "label_by": plan.label_by})
    # A lift would bend a softmax's probabilities, or be ignored by labels that follow probabilities.
    if (
        data.is_plain
        or plan.score_name == "accuracy"
        or plan.label_by == "probability"
        or decision.probability == "softmax"
    ):
        return rules
    return rules._replace(lifts=_lifts(data, decision, observed, parts, note))


def _calibration(data: TrainingData, observed: Observed, outputs: Doubles) -> dict[str, Any]:
    ((slope, offset),) = pair_sigmoids(outputs, observed.truth, observed.weight, 2)
    if not data.is_plain and (curve := bent_sigmoid(outputs[:, 0], observed.truth, observed.weight, slope, offset)):
        return {"probability": "calibrated", "slopes": (), "offsets": (), "calibrations": (curve,)}
    return {"probability": "sigmoid", "slopes": (slope,), "offsets": (offset,)}


def _threshold(
    plan: TrainingPlan, data: TrainingData, calibrated: Decision, observed: Observed, parts: list[Doubles], note: Note
) -> float:
    outputs, fold_sizes = np.concatenate(parts), list(map(len, parts))
    criterion, truth, scores = plan.score.name, observed.truth, outputs[:, 0]
    if criterion in CRITERIA:
        sign, chances = 2 * calibrated.positive - 1, calibrated.probabilities(outputs)[:, calibrated.positive]
        threshold = sign * best_cut(sign * scores, chances, observed.weight, criterion)
    else:
        # The model's own boundary stays unless the calibrated one makes fewer errors.
        options = 0.0, calibrated.threshold_at(0.5)
        threshold = min(options, key=lambda cut: float(observed.weight @ ((scores >= cut) != truth)))
    rare = int(np.bincount(truth, observed.weight, 2).argmin())
    sign, label = 2 * rare - 1, shown(data.classes[rare])
    if not (truth == rare).any() or sign * threshold <= (
        strictest := strictest_cut(truth == rare, sign * scores, fold_sizes)
    ):
        return threshold
    advice = 'to find more of them, pass `score="f1"` or `threshold`'
    if plan.score_name == "accuracy" or not can_rank(truth == 1, scores):
        note(f"the model seldom or never predicts {label}; {advice}")
        return threshold
    note(f"the most accurate threshold would hardly ever predict {label}, so it was moved until it does; {advice}")
    return sign * strictest


def _lifts(
    data: TrainingData, decision: Decision, observed: Observed, parts: list[Doubles], note: Note
) -> Doubles | None:
    """Favour each class that is never predicted, in all its outputs, until its most likely rows get it."""
    outputs, fold_sizes = np.concatenate(parts), list(map(len, parts))
    count, lifts = len(data.classes), np.zeros(outputs.shape[1])
    for number in np.setdiff1d(np.arange(count), observed.predictions).tolist():
        is_member, leads = observed.truth == number, decision.margins(outputs + lifts, np.full(len(outputs), number))
        if is_member.sum() < _FEWEST_ROWS_TO_LIFT or not can_rank(is_member, leads):
            continue
        if decision.per_class:
            favours = 2.0 * (np.arange(count) == number)
        else:
            favours = np.array(
                [(first == number) - (second == number) for first, second in combinations(range(count), 2)]
            )
        lifts -= strictest_cut(is_member, leads, fold_sizes) * favours
        note(f"{shown(data.classes[number])} would never be predicted, so its scores were raised")
    return lifts if lifts.any() else None
