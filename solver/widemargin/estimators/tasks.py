"""What all classifiers share, and what all regressors do."""

import math
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.class_weight import compute_class_weight

from widemargin.errors import InputError
from widemargin.estimators.base import Estimator
from widemargin.estimators.constraints import (
    NONE,
    Constraints,
    instance_of,
    one_of,
)
from widemargin.estimators.validation import numbered_labels, numeric_target
from widemargin.formulations.fit import Fit
from widemargin.kernels.matrix import Doubles
from widemargin.model.decision import Decision, plain_labels

MOST_CLASSES = 1000


class Classifier(ClassifierMixin, Estimator):  # type: ignore[misc]
    """Two classes have one output. Unless a kind says otherwise, more have one each, and the largest wins."""

    _constraints: ClassVar[Constraints] = {
        **Estimator._constraints,
        "class_weight": [one_of("balanced"), instance_of(dict), NONE],
    }
    class_weight: Any

    def _target(self, y: Any, weight: Doubles) -> Doubles:
        """Set `classes_` and `class_weight_`, and number the labels. A class with no weight is absent."""
        labels, numbers = numbered_labels(y)
        present = np.bincount(numbers, weight) > 0
        if present.sum() < 2:
            detail = "" if present.all() else " with a positive weight"
            raise InputError(f"The number of classes has to be greater than one; got 1 class{detail}")
        if present.sum() > MOST_CLASSES:
            raise InputError(f"the target has {present.sum()} classes, over the limit of {MOST_CLASSES}")
        if self.class_weight == "balanced":
            order = np.argsort(weight)  # So that the sums round alike for any order of rows.
            totals = np.bincount(numbers[order], weight[order])
            self.class_weight_ = totals.sum() / (present.sum() * totals[present])
        elif self.class_weight is None:
            self.class_weight_ = np.ones(present.sum())
        else:
            self.class_weight_ = compute_class_weight(self.class_weight, classes=labels, y=labels)[present]
        self.classes_ = labels[present]
        for label, factor in zip(self.classes_, self.class_weight_, strict=True):
            if not 0 < factor < math.inf:
                raise InputError(f"class {label} has class weight {factor:g}, which is not a positive number")
        return (present.cumsum(dtype=np.float64) - 1)[numbers]

    def _decision(self, fit: Fit) -> Decision:
        return Decision("classification", plain_labels(self.classes_), per_class=len(self.classes_) > 2)

    def predict(self, X: Any) -> NDArray[Any]:
        positions = self._infer(X).positions
        labels: NDArray[Any] = self.classes_[positions]
        return labels

    def decision_function(self, X: Any) -> Any:
        return self._infer(X, "scores").outputs["scores"]


class Regressor(RegressorMixin, Estimator):  # type: ignore[misc]
    def _target(self, y: Any, weight: Doubles) -> Doubles:
        return numeric_target(y)

    def _decision(self, fit: Fit) -> Decision:
        return Decision("regression", target_count=len(fit.expansion.intercepts))

    def predict(self, X: Any) -> Doubles:
        return self._infer(X).predictions
