"""Fitting and scoring on one fold, and on all of them."""

import itertools
import math
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from widemargin.kernels.matrix import Doubles, Indexes, Matrix
from widemargin.model.decision import TRANSFORMS, Decision, TransformName
from widemargin.model.model import Model
from widemargin.model.record import Importance
from widemargin.model_selection.column_weights import scaled
from widemargin.model_selection.importance import measure_importance
from widemargin.model_selection.observed import Observed, observe, observe_outputs
from widemargin.model_selection.splits import INDEPENDENT, Dependence, Split
from widemargin.runtime.cluster import Workers
from widemargin.runtime.threads import thread_count

_MOST_KEPT_OUTPUTS = 1 << 23
"""For each fold."""


class LabelledRows(NamedTuple):
    """Features with their targets, in the target's own units. Classes are given by number."""

    features: Matrix
    target: NDArray[Any]
    weight: Doubles

    @property
    def spread(self) -> float:
        """The target's standard deviation, or 1 if it is constant."""
        return float(np.sqrt(np.cov(self.target, aweights=self.weight, ddof=0))) or 1.0

    def take(self, rows: Indexes) -> "LabelledRows":
        return LabelledRows(self.features[rows], self.target[rows], self.weight[rows])


class TrainingSet(NamedTuple):
    """Rows to train on. A regression is solved for (transformed target − shift) / scale."""

    rows: LabelledRows
    target_shift: float = 0.0
    target_scale: float = 1.0
    target_transform: TransformName | None = None
    dependence: Dependence = INDEPENDENT
    blocks: Indexes | None = None
    """For each feature, the number of the weight that it shares with the rest of its column."""

    def take(self, rows: Indexes) -> "TrainingSet":
        return self._replace(rows=self.rows.take(rows), dependence=self.dependence.take(rows))

    def transformed(self, name: TransformName | None) -> "TrainingSet":
        """With the target standardised after the transform."""
        if name is None:
            return self
        rows = self.rows._replace(target=TRANSFORMS[name].forward(self.rows.target))
        mean = float(np.average(rows.target, weights=rows.weight))
        return self._replace(target_shift=mean, target_scale=rows.spread, target_transform=name)

    def weighted_rows(self, rows: LabelledRows, weights: Doubles | None) -> LabelledRows:
        """Rows with this set's features, under a weight for each block."""
        return rows if weights is None else rows._replace(features=scaled(rows.features, weights[self.blocks]))

    def weighted(self, weights: Doubles | None) -> "TrainingSet":
        return self._replace(rows=self.weighted_rows(self.rows, weights))

    def arguments(self) -> dict[str, Any]:
        features, target, weight = self.rows
        if self.target_transform:
            target = TRANSFORMS[self.target_transform].forward(target)
        if (self.target_shift, self.target_scale) != (0, 1):
            target = (target - self.target_shift) / self.target_scale
        return {"X": features, "y": target, "sample_weight": weight}

    def in_scaled_units(self, parameters: dict[str, Any]) -> dict[str, Any]:
        """ε is given in the target's own units, and keeps its share of the deviation under a transform."""
        unit = self.rows.spread if self.target_transform else self.target_scale
        return {name: value / unit if name == "epsilon" else value for name, value in parameters.items()}

    def fit(self, estimator: Any, parameters: dict[str, Any]) -> Model:
        return self.model_of(self._configured(estimator, parameters).fit(**self.arguments()))

    def fit_resumably(self, estimator: Any, parameters: dict[str, Any], folder: Path, seconds: float) -> Model:
        ready = self._configured(estimator, parameters)
        return self.model_of(ready.fit_resumably(folder=folder, seconds=seconds, **self.arguments()))

    def _configured(self, estimator: Any, parameters: dict[str, Any]) -> Any:
        return clone(estimator).set_params(**self.in_scaled_units(parameters))

    def model_of(self, fitted: Any) -> Model:
        """A model that answers in the target's own units."""
        model: Model = fitted.model_
        rules = {name: getattr(self, name) for name in ("target_shift", "target_scale", "target_transform")}
        return replace(model, decision=msgspec.structs.replace(model.decision, **rules))


class Fold(NamedTuple):
    training_set: TrainingSet
    held_out: LabelledRows
    spans: dict[str, range] | None = None
    """The features of each column whose importance is to be measured."""

    def observe(self, model: Model, threads: int) -> Observed:
        numbers = model.classes if model.decision.task == "classification" else None
        return observe(model, *self.held_out, threads, numbers)


type Folds = Sequence[Callable[[], Fold]]
"""A fold is built when it is needed, since each holds a copy of the data."""


def has_converged(model: Model) -> bool:
    return model.record.convergence is None or model.record.convergence.converged


@contextmanager
def without_convergence_warnings() -> Iterator[None]:
    """For callers that read each model's record instead."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        yield


class HeldOut(NamedTuple):
    observed: Observed
    outputs: Doubles | None
    """A classifier's, from which its answers under other rules follow. None if they are too many to keep."""
    decision: Decision
    importance: Importance | None = None


class Validation(NamedTuple):
    folds: list[HeldOut]
    converged: bool


def has_every_output(target: Indexes, class_count: int, splits: list[Split]) -> bool:
    """Whether each fold will have `HeldOut.outputs`, for the same pairs of classes."""
    return all(
        len(np.unique(target[training])) == class_count
        and len(held_out) * math.comb(class_count, 2) <= _MOST_KEPT_OUTPUTS
        for training, held_out in splits
    )


def cross_validate(
    learn: Callable[[Fold], tuple[Model, LabelledRows]],
    folds: Folds,
    at_once: int,
    on_progress: Callable[[int, str], None],
) -> Validation:
    """`learn` also gives the held-out rows as its model takes them. `on_progress` is told how many folds are done."""
    finished, workers, started = itertools.count(1), Workers(lambda: folds), time.monotonic()

    def report(_: object) -> None:
        done = next(finished)
        on_progress(done, time_left((time.monotonic() - started) * (len(folds) - done) / max(done, at_once)))

    results = workers.map(partial(_validate, learn), range(len(folds)), at_once, on_result=report)
    held_out, converged = zip(*results, strict=True)
    return Validation(list(held_out), all(converged))


def time_left(seconds: float) -> str:
    return f"roughly {math.ceil(seconds):,} s left"


def _validate(learn: Callable[[Fold], tuple[Model, LabelledRows]], folds: Folds, number: int) -> tuple[HeldOut, bool]:
    fold, threads = folds[number](), thread_count(None)
    model, rows = learn(fold)
    decision, numbers = model.decision, model.classes if model.decision.task == "classification" else None
    importance = measure_importance(model, fold.spans or {}, *rows, numbers, len(folds))
    if decision.task != "classification" or len(rows.weight) * decision.output_count > _MOST_KEPT_OUTPUTS:
        return HeldOut(fold._replace(held_out=rows).observe(model, threads), None, decision, importance), has_converged(
            model
        )
    outputs = model.decision_values(rows.features, threads)
    observed = observe_outputs(decision, outputs, rows.target, rows.weight, model.classes)
    return HeldOut(observed, outputs, decision, importance), has_converged(model)
