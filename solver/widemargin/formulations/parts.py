"""A training set as the problems that it is solved in: one, or one for each pair of classes."""

from collections.abc import Callable, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from widemargin.formulations.calibration import FOLD_TOLERANCE, Folds, calibrate, fold_count
from widemargin.formulations.canonical import Examples
from widemargin.formulations.machine import Formulation, Machine, Sample, Solve
from widemargin.kernels.gram import Gram
from widemargin.kernels.matrix import Doubles, Indexes, distinct
from widemargin.kernels.threads import parallel_map
from widemargin.optimize.checkpoint import Checkpoint, CheckpointFolder
from widemargin.optimize.decomposition import solve
from widemargin.optimize.problem import Problem, Progress, Settings, Solution
from widemargin.optimize.row_cache import RowCache, cache_bytes_wanted
from widemargin.optimize.working_set import LARGEST_WORKING_SET


class Part(NamedTuple):
    """One output of a model: the examples that it was trained on, and the result."""

    members: Indexes
    machine: Machine
    sigmoid: tuple[float, float] | None


class Job(NamedTuple):
    formulation: Formulation
    settings: Settings
    cache_bytes: int
    class_weights: Doubles | None = None
    """For classification, where the targets are class numbers."""
    calibration_seed: int | None = None
    on_progress: Callable[[int, int, Progress], None] | None = None
    """Called with the part's number and the number of parts, from any thread."""
    checkpoints: CheckpointFolder | None = None


def class_pairs(class_count: int) -> list[tuple[int, int]]:
    """The positive and negative class of each output, with scikit-learn's signs."""
    return [(1, 0)] if class_count == 2 else list(combinations(range(class_count), 2))


def train_parts(gram: Gram, examples: Examples, job: Job, earlier: Sequence[Part] | None = None) -> list[Part]:
    """`earlier` parts, from the same examples and kernel with another C, ν or ε, give a warm start."""
    by_class: list[Indexes] = []
    if job.class_weights is not None:
        order = np.argsort(examples.target.astype(np.min_scalar_type(len(job.class_weights))), kind="stable")
        by_class = np.split(order, np.bincount(examples.target.astype(np.int64)).cumsum()[:-1])
    pairs = class_pairs(len(by_class))
    count = max(1, len(pairs))
    # Each solve may use the whole cache budget, so that no result depends on the threads. Fewer run at once instead.
    largest = sum(sorted(map(len, by_class))[-2:]) or len(examples.row)
    at_once = min(job.settings.threads, max(1, job.cache_bytes // max(1, cache_bytes_wanted(gram, largest))))

    def train(number: int) -> Part:
        if job.class_weights is None:
            members, target, weight = np.arange(len(examples.row)), examples.target, examples.weight
        else:
            positive, negative = pairs[number]
            members = np.sort(np.concatenate([by_class[positive], by_class[negative]]), kind="stable")
            is_positive = examples.target[members] == positive
            target = is_positive * 2.0 - 1.0
            weight = examples.weight[members] * job.class_weights[np.where(is_positive, positive, negative)]
        sample = Sample(*_rows_and_slots(examples.row[members]), target, weight)
        settings, report = job.settings, job.on_progress
        cache = RowCache(gram, sample.rows, job.cache_bytes, settings.threads)
        if job.checkpoints:
            settings = settings._replace(checkpoint=Checkpoint(job.checkpoints, str(number)))
        if report:
            settings = settings._replace(on_progress=lambda progress: report(number, count, progress))
        machine = job.formulation(
            sample, _solver(cache, settings, earlier[number].machine.solution if earlier else None)
        )
        if job.calibration_seed is None:
            return Part(members, machine, None)
        rough = _solver(cache, settings._replace(tolerance=FOLD_TOLERANCE, certify=False, checkpoint=None), None)
        # Folds share the cache, and take turns if they might change it.
        threads = 1 if cache.gram.is_costly or len(sample.rows) <= LARGEST_WORKING_SET else at_once
        folds = Folds(fold_count(len(examples.row)), job.calibration_seed, threads)
        return Part(members, machine, calibrate(sample, examples.weight[members], machine, rough, folds))

    return parallel_map(train, range(count), at_once)


def _rows_and_slots(rows: Indexes) -> tuple[Indexes, Indexes]:
    unique = distinct(rows)
    return unique, np.arange(len(rows)) if len(unique) == len(rows) else np.diff(rows, prepend=rows[0]).astype(
        bool
    ).cumsum()


def _solver(cache: RowCache, settings: Settings, earlier: Solution | None) -> Solve:
    def run(problem: Problem, tolerance_factor: float = 1.0, start: Solution | None = None) -> Solution:
        adjusted = settings._replace(tolerance=settings.tolerance * tolerance_factor)
        return solve(cache, problem, adjusted._replace(checkpoint=None) if start else adjusted, start or earlier)

    return run
