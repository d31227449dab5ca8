"""The end of a pipeline: an estimator, perhaps inside others that calibrate it, repeat it or transform its target."""

import dataclasses
import math
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import sklearn
from msgspec.structs import replace
from scipy.sparse import diags_array
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputRegressor
from sklearn.preprocessing import FunctionTransformer

from widemargin.errors import InputError
from widemargin.interop.scikit_learn.features import Feature, refusal
from widemargin.interop.scikit_learn.predictors import predictor, sigmoid
from widemargin.interop.scikit_learn.transformers import SCALERS, affine_map, require_fitted, steps_of, transformed
from widemargin.kernels.expansion import Expansion
from widemargin.kernels.matrix import Doubles
from widemargin.model.curves import Calibration
from widemargin.model.decision import Decision, TransformName, plain_labels
from widemargin.model.record import Record

_INVERSES: dict[Any, tuple[TransformName, float]] = {
    np.exp: ("log", 1.0),
    np.expm1: ("log1p", 1.0),
    np.exp2: ("log", math.log(2)),
    np.square: ("signed sqrt", 1.0),
}
"""Each with the factor on its argument."""


class Part(NamedTuple):
    features: list[Feature]
    expansion: Expansion


class Estimated(NamedTuple):
    parts: list[Part]
    """Their outputs, in turn, are the decision's."""
    decision: Decision
    record: Record


def estimated(fitted: Any, features: list[Feature]) -> Estimated:
    if not (steps := list(steps_of(fitted))):
        raise InputError("the pipeline has no estimator")
    *transformers, last = steps
    for transformer in transformers:
        features = transformed(transformer, features)
    if type(last) in _WRAPPERS:
        if type(last) is not FixedThresholdClassifier:  # That one may just be given a fitted estimator.
            require_fitted(last, len(features))
        return _WRAPPERS[type(last)](last, features)
    expansion, decision, record = predictor(last, len(features))
    return Estimated([Part(features, expansion)], decision, record)


def _joined(wrapper: Any, members: Sequence[Estimated], decision: Decision) -> Estimated:
    if len(members) == 1:
        return members[0]._replace(decision=decision)
    parts, first = [part for member in members for part in member.parts], members[0].record
    if len({part.expansion.kernel for part in parts if part.expansion.kernel.name != "linear"}) > 1:
        advice = "give gamma as a number" + ", or use ensemble=False" * (type(wrapper) is CalibratedClassifierCV)
        raise refusal(wrapper, f"its estimators have different kernels, and a model has one; {advice}")
    record = Record(f"{first.kind} × {len(members)}", first.parameters, first.support_vectors, first.training_rows)
    return Estimated(parts, decision, record)


def is_recalibrated(estimator: Any, version: str) -> bool:
    """Whether this version's CalibratedClassifierCV starts from the estimator's probabilities, and not its scores."""
    return tuple(map(int, re.findall(r"\d+", version)[:2])) >= (1, 10) and hasattr(estimator, "predict_proba")


def _calibrated(wrapper: Any, features: list[Feature]) -> Estimated:
    classes, members = plain_labels(wrapper.classes_), []
    for fold in wrapper.calibrated_classifiers_:
        member = estimated(fold.estimator, features)
        base = member.decision
        if base.task != "classification" or len(base.classes) != len(classes):
            raise refusal(wrapper, "one of its folds lacks a class")
        if is_recalibrated(fold.estimator, sklearn.__version__):
            rule = _recalibration(fold.method, fold.calibrators, replace(base, pair_scores=False))
        elif (base.pair_scores and len(classes) > 2) or not hasattr(fold.estimator, "decision_function"):
            raise refusal(wrapper, "its estimator's decision_function should give one score for each class")
        else:
            rule = _calibration(fold.method, fold.calibrators, len(classes)) | {"per_class": base.per_class}
        decision = Decision("classification", classes, label_by="probability", **rule)
        members.append(member._replace(decision=decision))
    decisions = tuple(member.decision for member in members)
    ensemble = Decision("classification", classes, probability="mean", label_by="probability", members=decisions)
    return _joined(wrapper, members, ensemble if len(members) > 1 else decisions[0])


def _curves(method: str, calibrators: list[Any]) -> tuple[Calibration, ...]:
    if method == "sigmoid":
        return tuple(sigmoid(-float(each.a_), -float(each.b_)) for each in calibrators)
    return tuple(Calibration(tuple(c.X_thresholds_.tolist()), tuple(c.y_thresholds_.tolist())) for c in calibrators)


def _recalibration(method: str, calibrators: list[Any], base: Decision) -> dict[str, Any]:
    rule = {"probability": "recalibrated", "members": (base,)}
    if method == "temperature":
        return rule | {"softmax_slope": float(calibrators[0].beta_)}
    return rule | {"calibrations": _curves(method, calibrators)}


def _calibration(method: str, calibrators: list[Any], class_count: int) -> dict[str, Any]:
    if method == "temperature":
        slope = float(calibrators[0].beta_)
        if class_count > 2:
            return {"probability": "softmax", "softmax_slope": slope}
        return {"probability": "sigmoid", "slopes": (2 * slope,), "offsets": (0.0,)}  # The logits are −f and f.
    if method == "isotonic" or class_count > 2:
        return {"probability": "calibrated", "calibrations": _curves(method, calibrators)}
    return {"probability": "sigmoid", "slopes": (-float(calibrators[0].a_),), "offsets": (-float(calibrators[0].b_),)}


def _thresholded(wrapper: Any, features: list[Feature]) -> Estimated:
    estimator = getattr(wrapper, "estimator_", wrapper.estimator)
    inner, method = estimated(estimator, features), wrapper.response_method
    by_probability = method == "predict_proba" or (method == "auto" and hasattr(estimator, "predict_proba"))
    if inner.decision.task != "classification" or len(inner.decision.classes) != 2:
        raise refusal(wrapper, "it needs a classifier of two classes")
    if type(wrapper) is TunedThresholdClassifierCV:
        cutoff, positive = float(wrapper.best_threshold_), wrapper._curve_scorer._get_pos_label()
    else:
        cutoff = 0.5 * by_probability if wrapper.threshold == "auto" else float(wrapper.threshold)
        positive = wrapper.pos_label
    is_first = positive is not None and positive == inner.decision.classes[0]
    if is_first:  # The first class wins a tie, so the second needs the least bit more.
        cutoff = 1 - cutoff + math.ulp(0.5) if by_probability else math.nextafter(-cutoff, math.inf)
    label_by: Any = "probability" if by_probability else "score"
    decision = replace(inner.decision, cutoff=cutoff, label_by=label_by, positive=1 - is_first)
    chosen = {} if positive is None else {"positive": decision.classes[decision.positive]}
    return Estimated(inner.parts, decision, replace(inner.record, provenance=inner.record.provenance | chosen))


def _one_vs_rest(wrapper: Any, features: list[Feature]) -> Estimated:
    if wrapper.multilabel_:
        raise refusal(wrapper, "it gives a row several labels, and a model gives one")
    classes, members = plain_labels(wrapper.classes_), [estimated(each, features) for each in wrapper.estimators_]
    decisions = tuple(member.decision for member in members)
    if any(each.task != "classification" for each in decisions):
        raise refusal(wrapper, "its estimators should be classifiers")
    label_by: Any = "score" if hasattr(wrapper.estimators_[0], "decision_function") else "probability"
    if len(classes) == 2:  # The second class needs a score above 0, or a probability above a half.
        cutoff = math.nextafter(0.0 if label_by == "score" else 0.5, 1)
        decision = replace(decisions[0], classes=classes, label_by=label_by, cutoff=cutoff, positive=1)
    else:
        decision = Decision("classification", classes, per_class=True)
        if decisions[0].probability:
            decisions = tuple(replace(each, pair_scores=False) for each in decisions)
            decision = replace(decision, probability="one-vs-rest", members=decisions, label_by=label_by)
    return _joined(wrapper, members, decision)


def _multi_output(wrapper: Any, features: list[Feature]) -> Estimated:
    members = [estimated(each, features) for each in wrapper.estimators_]
    decision = Decision("regression", target_count=len(members), target_transform=members[0].decision.target_transform)
    return _joined(wrapper, list(map(_unscaled, members)), decision)


def _unscaled(member: Estimated) -> Estimated:
    """The same regression, with the target's scale and shift in its expansion."""
    decision, count = member.decision, member.decision.target_count
    parts = _scaled(member.parts, np.full(count, decision.target_scale), np.full(count, decision.target_shift))
    return member._replace(parts=parts, decision=replace(decision, target_scale=1.0, target_shift=0.0))


def _scaled(parts: list[Part], scales: Doubles, shifts: Doubles) -> list[Part]:
    scaled, end = [], 0
    for features, expansion in parts:
        own = slice(end, end := end + len(expansion.intercepts))
        coefficients = (diags_array(scales[own]) @ expansion.coefficients).tocsr().sorted_indices()
        intercepts = expansion.intercepts * scales[own] + shifts[own]
        scaled.append(Part(features, dataclasses.replace(expansion, coefficients=coefficients, intercepts=intercepts)))
    return scaled


def _transformed_target(wrapper: Any, features: list[Feature]) -> Estimated:
    inner = estimated(wrapper.regressor_, features)
    decision = inner.decision
    scales, shifts = np.full((decision.target_count, 2), (decision.target_scale, decision.target_shift)).T
    transform = decision.target_transform
    for step in reversed(list(steps_of(wrapper.transformer_))):
        function = step.inverse_func if type(step) is FunctionTransformer and not step.inv_kw_args else step
        if function is None:
            continue
        if type(step) in SCALERS and not transform:
            scale, offset = affine_map(step)
            scales, shifts = scales / scale, (shifts - offset) / scale
        elif isinstance(function, np.ufunc) and function in _INVERSES and not transform:
            transform, factor = _INVERSES[function]
            scales, shifts = scales * factor, shifts * factor
        else:
            name = getattr(function, "__name__", type(step).__name__)
            accepted = "scalers, and then one of NumPy's exp, expm1, exp2 and square"
            raise refusal(wrapper, f"its target comes back through {name}, and a model has only {accepted}")
    if decision.target_count > 1:
        return Estimated(
            _scaled(inner.parts, scales, shifts), replace(decision, target_transform=transform), inner.record
        )
    scaling = {"target_scale": float(scales[0]), "target_shift": float(shifts[0]), "target_transform": transform}
    return inner._replace(decision=replace(decision, **scaling))


_WRAPPERS: dict[type, Callable[[Any, list[Feature]], Estimated]] = {
    CalibratedClassifierCV: _calibrated,
    FixedThresholdClassifier: _thresholded,
    TunedThresholdClassifierCV: _thresholded,
    OneVsRestClassifier: _one_vs_rest,
    MultiOutputRegressor: _multi_output,
    TransformedTargetRegressor: _transformed_target,
}


def every_step(fitted: Any) -> list[Any]:
    """Outermost first, with the steps of the first estimator in each wrapper."""
    steps = list(steps_of(fitted))
    if not steps or type(last := steps[-1]) not in _WRAPPERS:
        return steps
    if hasattr(last, "calibrated_classifiers_"):
        return steps + every_step(last.calibrated_classifiers_[0].estimator)
    if hasattr(last, "estimators_"):
        return steps + every_step(last.estimators_[0])
    names = [name for name in ("regressor_", "estimator_", "estimator") if hasattr(last, name)]
    return steps + (every_step(getattr(last, names[0])) if names else [])
