"""The estimators that hold an expansion of their own: SVMs, kernel ridge, linear models, and widemargin's."""

from math import comb
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace
from scipy.sparse import csr_array
from sklearn import linear_model
from sklearn.kernel_ridge import KernelRidge
from sklearn.svm import SVC, SVR, LinearSVC, LinearSVR, NuSVC, NuSVR, OneClassSVM

from widemargin.errors import InputError
from widemargin.interop.pairwise import Pairwise, classification, listed_expansion
from widemargin.interop.scikit_learn.features import refusal
from widemargin.interop.scikit_learn.transformers import require_fitted, unknown
from widemargin.kernels.expansion import Expansion, weights_expansion
from widemargin.kernels.functions import KERNELS, Kernel
from widemargin.kernels.matrix import as_matrix, to_dense
from widemargin.model.curves import Calibration
from widemargin.model.decision import Decision, plain_labels
from widemargin.model.record import Record

_SVMS = {SVC: "svc", NuSVC: "nu-svc", SVR: "svr", NuSVR: "nu-svr", OneClassSVM: "one-class"}
_LINEAR_MODELS = {
    LinearSVC: "linear-svc",
    LinearSVR: "linear-svr",
    linear_model.LogisticRegression: "linear-logistic",
    linear_model.LogisticRegressionCV: "linear-logistic",
    linear_model.SGDClassifier: "sgd",
    linear_model.SGDRegressor: "sgd",
}
_RECORDED = "C", "nu", "epsilon", "alpha", "tol"
_MODIFIED_HUBER = Calibration((-1.0, 1.0), (0.0, 1.0))


class Predictor(NamedTuple):
    expansion: Expansion
    decision: Decision
    record: Record


def is_ours(estimator: Any) -> bool:
    return hasattr(estimator, "_current_model")


def predictor(estimator: Any, width: int) -> Predictor:
    kind = type(estimator)
    if not (is_ours(estimator) or kind in (*_SVMS, *_LINEAR_MODELS, KernelRidge)):
        raise unknown(estimator, "estimators")
    kernel = getattr(estimator, "kernel", None)
    if callable(kernel) or kernel == "precomputed":
        name = "callable" if callable(kernel) else kernel
        raise InputError(f"a {name} kernel cannot be converted: a model cannot hold it")
    require_fitted(estimator, width)
    if is_ours(estimator):
        model = estimator._current_model()
        return Predictor(model.expansion, model.decision, model.record)
    return _svm(estimator) if kind in _SVMS else _ridge(estimator) if kind is KernelRidge else _linear(estimator)


def _record(estimator: Any, kind: str, kernel: Kernel, training_rows: int | None = None) -> Record:
    given = {name: getattr(estimator, name, None) for name in _RECORDED}
    numbers = {name: float(value) for name, value in given.items() if isinstance(value, int | float | np.number)}
    if "C" in numbers:  # LogisticRegression then ignores its `alpha`.
        numbers.pop("alpha", None)
    parameters = {name: "inf" if value == np.inf else value for name, value in numbers.items()}
    return Record(kind, parameters | {"kernel": kernel.name, **kernel.parameters}, training_rows=training_rows)


def _svm(estimator: Any) -> Predictor:
    """The private attributes are those that scikit-learn predicts with, in LIBSVM's signs."""
    kernel = Kernel(estimator.kernel, float(estimator._gamma), int(estimator.degree), float(estimator.coef0))
    vectors, coefficients = as_matrix(estimator.support_vectors_), to_dense(estimator._dual_coef_)
    form = Pairwise(kernel, vectors, coefficients, -estimator._intercept_)
    decision = Decision("novelty", (-1, 1)) if type(estimator) is OneClassSVM else Decision("regression")
    if hasattr(estimator, "classes_"):
        if len(form.rho) != comb(len(estimator.classes_), 2):
            raise InputError("a class had no weight, so scikit-learn gives this model's outputs to the wrong labels")
        form = form._replace(
            labels=plain_labels(estimator.classes_),
            counts=tuple(estimator.n_support_),
            prob_a=tuple(estimator._probA.tolist()),
            prob_b=tuple(estimator._probB.tolist()),
        )
        rules = {"break_ties": bool(estimator.break_ties), "pair_scores": estimator.decision_function_shape == "ovo"}
        decision = classification(form, always_coupled=True, **rules)
    record = _record(estimator, _SVMS[type(estimator)], kernel, int(estimator.shape_fit_[0]))
    expansion = listed_expansion(form)
    return Predictor(expansion, decision, replace(record, support_vectors=expansion.vectors.shape[0]))


def _ridge(estimator: Any) -> Predictor:
    name, vectors = {"polynomial": "poly"}.get(estimator.kernel, estimator.kernel), as_matrix(estimator.X_fit_)
    if name not in KERNELS or (name == "poly" and estimator.degree % 1):
        raise refusal(estimator, f"its kernel should be one of {', '.join(KERNELS)}, with a whole degree")
    gamma = 1 / vectors.shape[1] if estimator.gamma is None else float(estimator.gamma)
    kernel, count = Kernel(name, gamma, int(estimator.degree), float(estimator.coef0)), vectors.shape[0]
    coefficients = csr_array(estimator.dual_coef_.reshape(count, -1).T, dtype=np.float64)
    expansion = Expansion(kernel, vectors, coefficients, np.zeros(coefficients.shape[0]))
    record = replace(_record(estimator, "ridge", kernel, count), support_vectors=count)
    return Predictor(expansion, Decision("regression", target_count=coefficients.shape[0]), record)


def _linear(estimator: Any) -> Predictor:
    weights = np.atleast_2d(to_dense(estimator.coef_)).astype(np.float64)
    expansion = weights_expansion(weights, np.zeros(len(weights)) + estimator.intercept_)
    decision = _linear_decision(estimator) if hasattr(estimator, "classes_") else Decision("regression")
    return Predictor(expansion, decision, _record(estimator, _LINEAR_MODELS[type(estimator)], expansion.kernel))


def _linear_decision(estimator: Any) -> Decision:
    count = len(classes := plain_labels(estimator.classes_))
    # Unlike an SVM, these give a score of 0 to the first of two classes.
    decision = Decision(
        "classification", classes, per_class=count > 2, cutoff=None if count > 2 else np.spacing(0.0).item()
    )
    if not hasattr(estimator, "predict_proba"):
        return decision
    if getattr(estimator, "loss", None) == "modified_huber":
        return replace(decision, probability="calibrated", calibrations=(_MODIFIED_HUBER,) * decision.output_count)
    if count == 2:
        return replace(decision, probability="sigmoid", slopes=(1.0,), offsets=(0.0,))
    if type(estimator) is linear_model.SGDClassifier:
        return replace(decision, probability="calibrated", calibrations=(sigmoid(1.0, 0.0),) * count)
    return replace(decision, probability="softmax")


def sigmoid(slope: float, offset: float) -> Calibration:
    return Calibration((0.0, 1.0), (offset, offset + slope), log_odds=True)
