"""The job's search. It starts on a sample and follows the best to larger ones, so it costs a few final fits at most."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from widemargin.errors import InputError
from widemargin.formulations.canonical import unmerged
from widemargin.formulations.gamma import scaled_gamma
from widemargin.model.decision import TransformName
from widemargin.model_selection.configuration import SAMPLE_ROWS, Configuration
from widemargin.model_selection.evaluation import Evaluator
from widemargin.model_selection.folds import Folds, TrainingSet, time_left
from widemargin.model_selection.grid import Grid, is_ordered, nearest
from widemargin.model_selection.pattern_search import PatternSearch
from widemargin.model_selection.racing import Race
from widemargin.model_selection.results import Search
from widemargin.model_selection.splits import repeated_split, sample
from widemargin.model_selection.task import OutOfTime
from widemargin.runtime.threads import thread_count
from widemargin.training.defaults import LOSSES, table_defaults
from widemargin.training.folds import DEFAULT_FOLDS, fold_count, folds_of, training_set_of
from widemargin.training.listener import Listener
from widemargin.training.plan import TrainingPlan
from widemargin.training.preprocessing import TrainingData

_HELD_OUT_ROWS, _FEWEST_FOLDS, _MOST_FOLDS = 1600, 2, 6
"""A pattern search runs about as many folds as hold out this many rows, and an even number, to share the cores."""
_GROWTH, _LARGEST_WHOLE_SAMPLE = 4, 30_000
_MOST_WEIGHTS = 1000
_STARTING_GAMMA = 0.5
_LEAST_SKEWNESS = 0.5
_USUAL_CANDIDATES, _USUAL_REFINEMENTS = 50, 7


def sample_sizes(rows: int) -> list[int]:
    """The last is all the rows or, of very many, a half."""
    sizes, size = [], min(rows, max(_LARGEST_WHOLE_SAMPLE, rows // 2))
    while size > 1.5 * SAMPLE_ROWS:
        sizes.append(size)
        size //= _GROWTH
    return [min(rows, SAMPLE_ROWS), *reversed(sizes)]


class Tuner:
    def __init__(self, data: TrainingData, plan: TrainingPlan, listener: Listener) -> None:
        self._data, self._plan, self._listener = data, plan, listener
        self._estimator = plan.estimator(thread_count(None), probability=False)
        self._deadline = math.inf if plan.time_budget is None else time.time() + plan.time_budget
        self._sizes = sample_sizes(len(data))

    def run(self) -> tuple[Configuration | None, Search]:
        """No configuration if the time ran out too early to find one."""
        first = self._sample(self._sizes[0])
        if self._plan.searches_everything(self._data):
            best, search = self._pattern_search(0, first, lambda searcher: self._explore(searcher, first))
        else:
            best, search = self._race(first)
        for stage, size in enumerate(self._sizes[1:], 1):
            if best is None or search.timed_out:
                break
            refined, later = self._pattern_search(stage, self._sample(size), partial(PatternSearch.refine, start=best))
            fits = search.fits + later.fits
            if refined and later.best:
                # Scores on different samples cannot be compared, so only the largest's candidates are kept.
                best, search = refined, later
            search = search._replace(fits=fits, timed_out=later.timed_out)
        return best, search

    def _sample(self, size: int) -> TrainingData:
        data = self._data
        return data.subset(sample(data.target, size, self._plan.seed, data.task == "classification"))

    def _folds(self, data: TrainingData) -> Folds:
        count = self._plan.cv or fold_count(data.weights, data.dependence)
        is_stratified = data.task == "classification"
        splits = repeated_split(data.target, data.weights, count, self._plan.seed, is_stratified, data.dependence)
        return folds_of(data, splits)

    def _announce(self, data: TrainingData, steps: int | None) -> None:
        rows = f" on {len(data):,} of the rows" * (len(data) < len(self._data))
        self._listener.stage(f"Searching for the best {self._plan.score.name}{rows}", steps)

    def _race(self, data: TrainingData) -> tuple[Configuration | None, Search]:
        plan, folds = self._plan, self._folds(data)
        estimator = plan.estimator(thread_count(None), probability=plan.score.name == "log_loss")
        grid = Grid(estimator, plan.values, training_set_of(data, data.fit_inputs()), complete=True)
        self._announce(data, len(folds))
        search = Race(estimator, grid, plan.score, plan.time_budget).run(folds, self._listener.progress)
        if search.best and search.timed_out:
            self._listener.note(
                f"the time budget ran out; the choice rests on {search.best.folds} of {len(folds)} folds"
            )
        return search.best and Configuration(plan.fixed | search.best.parameters), search

    def _pattern_search(
        self, stage: int, data: TrainingData, run: Callable[[PatternSearch], None]
    ) -> tuple[Configuration | None, Search]:
        plan, folds, started = self._plan, self._folds(data), time.monotonic()
        wanted = 2 * round(_HELD_OUT_ROWS * DEFAULT_FOLDS / len(data) / 2)
        folds = folds[: 1 if stage else plan.cv or min(max(wanted, _FEWEST_FOLDS), _MOST_FOLDS)]

        def report() -> None:
            tried = len(evaluator.evaluations)
            seconds_per_fold = (time.monotonic() - started) / tried / len(folds)
            left = len(folds) * max(3, (_USUAL_REFINEMENTS if stage else _USUAL_CANDIDATES) - tried)
            later = _USUAL_REFINEMENTS * sum((size / len(data)) ** 2 for size in self._sizes[stage + 1 :])
            seconds = min(seconds_per_fold * (left + later), max(0, self._deadline - time.time()))
            self._listener.progress(None, f"{tried} candidates tried, {time_left(seconds)}")

        self._announce(data, None)
        evaluator = Evaluator(self._estimator, folds, plan.score, self._deadline, report)
        searcher, timed_out = PatternSearch(evaluator, plan.values), False
        try:
            run(searcher)
        except OutOfTime:
            timed_out = True
        best = searcher.best
        if not (best or timed_out or stage):
            raise InputError(f"no candidate could be trained: {evaluator.failure}")
        if timed_out and (best or stage):
            self._listener.note("the time budget ran out; the choice is the best that had been tried by then")
        candidates = [each.candidate for each in evaluator.evaluations.values() if each]
        search = Search(
            best and best.candidate, candidates, plan.score.name, len(candidates), evaluator.fits, timed_out
        )
        return best and best.configuration, search

    def _explore(self, searcher: PatternSearch, data: TrainingData) -> None:
        values, training_set = self._plan.values, training_set_of(data, data.fit_inputs())
        transforms: list[TransformName] = []
        if data.task == "regression" and "epsilon" not in values and self._data.target.min() >= 0 and _is_skewed(data):
            transforms = ["sqrt", "log"] if self._data.target.min() > 0 else ["sqrt"]
        losses = () if "loss" in values else LOSSES[self._plan.kind.name]
        learns_weights = training_set.blocks is not None and 0 < int(training_set.blocks.max()) < _MOST_WEIGHTS
        searcher.explore(list(self._starts(data, training_set)), transforms, losses, learns_weights)

    def _starts(self, data: TrainingData, training_set: TrainingSet) -> Iterator[Configuration]:
        """One for each kernel, and for each combination of the user's values that have no order."""
        values, (features, _, weight) = dict(self._plan.values), training_set.rows
        defaults = table_defaults(self._plan.kind.name, data)
        values.setdefault("kernel", list(dict.fromkeys([defaults["kernel"], "rbf"])))
        examples = unmerged(features, np.zeros(len(weight)), weight)
        for kernel in values["kernel"]:
            gamma = float(f"{_STARTING_GAMMA * scaled_gamma(kernel, examples):.3g}")
            usual: dict[str, Any] = defaults | {"kernel": kernel, "gamma": gamma}
            options = {
                name: _first_values(listed, usual.get(name)) for name, listed in values.items() if name != "kernel"
            }
            for chosen in product(*options.values()):
                yield Configuration(usual | dict(zip(options, chosen, strict=True)))


def _is_skewed(data: TrainingData) -> bool:
    """Only a long upper tail calls for a root or a log."""
    mean, deviation = data.target_scaling()
    return bool(np.average(((data.target - mean) / deviation) ** 3, weights=data.weights) > _LEAST_SKEWNESS)


def _first_values(listed: Sequence[Any], usual: Any) -> Sequence[Any]:
    return [sorted(listed)[nearest(sorted(listed), usual) or 0]] if is_ordered(listed) else listed
