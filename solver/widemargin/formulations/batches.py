"""Training all the outputs of a model, batch by batch."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from widemargin.formulations.calibration import FOLD_TOLERANCE, calibrate, held_out_shares
from widemargin.formulations.canonical import Examples
from widemargin.formulations.machine import Formulation, Machine, Solve
from widemargin.formulations.pairs import Pairing, sample_of
from widemargin.kernels.gram import SMALL_ROWS, Gram
from widemargin.kernels.matrix import Doubles, Indexes
from widemargin.kernels.threads import parallel_map
from widemargin.optimize.checkpoint import Checkpoint, CheckpointFolder
from widemargin.optimize.decomposition import solve
from widemargin.optimize.problem import Problem, Progress, Settings, Solution
from widemargin.optimize.row_cache import RowCache, cache_bytes_wanted
from widemargin.optimize.small import SmallProblems
from widemargin.optimize.working_set import LARGEST_WORKING_SET


class Batch(NamedTuple):
    """Outputs that were solved together."""

    outputs: Indexes
    members: Indexes
    """The examples of each output, end to end."""
    number: Indexes
    """For each member, its position in `outputs`."""
    machine: Machine
    sigmoids: Doubles | None
    """A slope and an offset for each output."""


class Job(NamedTuple):
    formulation: Formulation
    settings: Settings
    cache_bytes: int
    class_weights: Doubles | None = None
    """For classification, where the targets are class numbers."""
    calibration_seed: int | None = None
    on_progress: Callable[[int, int, Progress], None] | None = None
    """Called with the batch's number and the number of batches, from any thread."""
    checkpoints: CheckpointFolder | None = None


def by_output(batches: Sequence[Batch], values: Callable[[Batch], Any]) -> NDArray[Any]:
    """One value for each output, in the model's order."""
    joined = np.concatenate([values(batch) for batch in batches])
    return joined if len(batches) == 1 else joined[np.argsort(np.concatenate([batch.outputs for batch in batches]))]


class Terms(NamedTuple):
    """The non-zero coefficients of all outputs."""

    outputs: Indexes
    examples: Indexes
    coefficients: Doubles


def terms_of(batches: Sequence[Batch]) -> Terms:
    pieces = []
    for batch in batches:
        used = np.flatnonzero(batch.machine.coefficients)
        pieces.append((batch.outputs[batch.number[used]], batch.members[used], batch.machine.coefficients[used]))
    return Terms(*map(np.concatenate, zip(*pieces, strict=True)))


def train_batches(gram: Gram, examples: Examples, job: Job, earlier: Sequence[Batch] | None = None) -> list[Batch]:
    """`earlier` batches, from the same examples and kernel with another C, ν or ε, give a warm start."""
    pairing = None if job.class_weights is None else Pairing(examples, job.class_weights)
    plan, count = pairing.batches() if pairing else [np.zeros(1, np.int64)], len(examples.row)
    shares = None if job.calibration_seed is None else held_out_shares(examples, job.calibration_seed)
    # Each solve may use the whole cache budget, so that no result depends on the threads. Fewer run at once instead.
    wanted = cache_bytes_wanted(gram, pairing.largest if pairing else count)
    at_once = min(job.settings.threads, max(1, job.cache_bytes // max(1, wanted)))

    def train(position: int) -> Batch:
        outputs, settings, report = plan[position], job.settings, job.on_progress
        if pairing:
            members, sample = pairing.sample(outputs)
        else:
            members = np.arange(count)
            sample = sample_of(examples, members, examples.target, examples.weight, np.array([0, count]))
        if job.checkpoints:
            settings = settings._replace(checkpoint=Checkpoint(job.checkpoints, str(position)))
        if report:
            settings = settings._replace(on_progress=lambda progress: report(position, len(plan), progress))
        is_small = len(outputs) > 1 or len(members) <= SMALL_ROWS
        kernel = (
            SmallProblems(gram, sample.rows)
            if is_small
            else RowCache(gram, sample.rows, job.cache_bytes, settings.threads)
        )
        start = earlier[position].machine.solution if earlier else None
        machine, sigmoids = job.formulation(sample, _solver(kernel, settings, start)), None
        if shares is not None:
            rough = _solver(kernel, settings._replace(tolerance=FOLD_TOLERANCE, certify=False, checkpoint=None), None)
            # Folds share the kernel's cache, and take turns if they might change it.
            threads = 1 if is_small or gram.is_costly or len(sample.rows) <= LARGEST_WORKING_SET else at_once
            sigmoids = calibrate(sample, examples.weight[members], shares[:, members], machine, rough, threads)
        return Batch(outputs, members, sample.number, machine, sigmoids)

    return parallel_map(train, range(len(plan)), at_once)


def _solver(kernel: RowCache | SmallProblems, settings: Settings, earlier: Solution | None) -> Solve:
    def run(problem: Problem, tolerance_factor: float = 1.0, start: Solution | None = None) -> Solution:
        adjusted = settings._replace(tolerance=settings.tolerance * tolerance_factor)
        if isinstance(kernel, SmallProblems):  # A cold start is as quick as a warm one here.
            return kernel.solve(problem, adjusted)
        return solve(kernel, problem, adjusted._replace(checkpoint=None) if start else adjusted, start or earlier)

    return run
