"""Cross-validating configurations for a pattern search, each on the same folds and only once."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from widemargin.errors import InputError
from widemargin.kernels.matrix import Doubles
from widemargin.model_selection.configuration import Configuration, roughly
from widemargin.model_selection.folds import Fold, Folds, has_converged
from widemargin.model_selection.observed import Observed
from widemargin.model_selection.results import Candidate
from widemargin.model_selection.scores import Score
from widemargin.model_selection.smooth_loss import estimated_score, held_out_values, smooth_losses
from widemargin.model_selection.task import OutOfTime, stopping_at
from widemargin.runtime.cluster import Workers
from widemargin.runtime.threads import thread_count

type _FoldWeights = Sequence[Doubles | None]


class Evaluation(NamedTuple):
    configuration: Configuration
    losses: Doubles
    """The smooth loss of each held-out row."""
    candidate: Candidate

    @property
    def loss(self) -> float:
        return float(self.losses.mean())


class _FoldTask(NamedTuple):
    fold: int
    configuration: Configuration
    weights: Doubles | None


def _built(folds: Folds) -> list[Fold]:
    return [build() for build in folds]


def _validate(estimator: Any, deadline: float, folds: list[Fold], task: _FoldTask) -> tuple[Observed, int] | str:
    """The held-out values and the number of vectors, or why there are none."""
    (training_set, held_out, _), (parameters, transform, _) = folds[task.fold], task.configuration
    training_set = training_set.transformed(transform).weighted(task.weights)
    try:
        with stopping_at(deadline):
            model = training_set.fit(roughly(estimator, training_set), parameters)
    except InputError as error:
        return str(error)
    if not has_converged(model):
        return "the solver did not converge"
    rows = training_set.weighted_rows(held_out, task.weights)
    return held_out_values(model, rows, thread_count(estimator.n_jobs)), model.record.support_vectors


def _reweight(estimator: Any, deadline: float, folds: list[Fold], task: _FoldTask) -> Doubles:
    _, transform, (*_, last) = task.configuration
    training_set = folds[task.fold].training_set.transformed(transform)
    with stopping_at(deadline):
        return last.applied(estimator, training_set, task.weights)


class Evaluator:
    """Raises OutOfTime past the deadline. Each fold learns column weights from its own training rows alone."""

    def __init__(
        self, estimator: Any, folds: Folds, score: Score, deadline: float, on_evaluated: Callable[[], None]
    ) -> None:
        self._estimator, self._score, self._deadline, self._on_evaluated = estimator, score, deadline, on_evaluated
        self._workers, self._fold_count = Workers(partial(_built, folds)), len(folds)
        self._weights: dict[str, _FoldWeights] = {repr(()): [None] * len(folds)}
        self.evaluations: dict[str, Evaluation | None] = {}
        self.fits, self.failure = 0, ""

    def evaluate(self, configurations: Sequence[Configuration]) -> list[Evaluation]:
        """Those that could be trained."""
        new = [each for each in configurations if repr(each) not in self.evaluations]
        tasks = [_FoldTask(fold, each, weights) for each in new for fold, weights in enumerate(self._weights_of(each))]
        results = self._run(_validate, tasks)
        for number, each in enumerate(new):
            parts = results[number * self._fold_count : (number + 1) * self._fold_count]
            self.evaluations[repr(each)] = self._pooled(each, parts)
            self._on_evaluated()
        return [found for each in configurations if (found := self.evaluations[repr(each)])]

    def _run(self, work: Callable[..., Any], tasks: list[_FoldTask]) -> list[Any]:
        if time.time() > self._deadline:
            raise OutOfTime
        self.fits += len(tasks)
        bound = partial(work, self._estimator, self._deadline)
        return self._workers.map(bound, tasks, thread_count(self._estimator.n_jobs)) if tasks else []

    def _weights_of(self, configuration: Configuration) -> _FoldWeights:
        if (key := repr(configuration.reweightings)) not in self._weights:
            earlier = self._weights_of(configuration._replace(reweightings=configuration.reweightings[:-1]))
            tasks = [_FoldTask(fold, configuration, weights) for fold, weights in enumerate(earlier)]
            self._weights[key] = self._run(_reweight, tasks)
        return self._weights[key]

    def _pooled(self, configuration: Configuration, parts: list[Any]) -> Evaluation | None:
        if failures := [part for part in parts if isinstance(part, str)]:
            self.failure = failures[0]
            return None
        values, vectors = zip(*parts, strict=True)
        held_out = Observed.joined(values)
        losses = smooth_losses(held_out, self._score, configuration.target_transform is not None)
        score = estimated_score(held_out, losses, self._score)
        return Evaluation(
            configuration, losses, Candidate(configuration.parameters, score, len(parts), sum(vectors) // len(parts))
        )
