"""A grid search by racing (Maron and Moore): after each fold, candidates that are clearly worse are eliminated.

On the first fold the search spreads from the usual γ and ε, and only beside paths that hold a survivor. Each later
fold runs only the survivors. Nothing depends on the order in which tasks end, so threads and workers do not change the
result.
"""

import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from widemargin.errors import InputError
from widemargin.model_selection.folds import Folds, time_left, without_convergence_warnings
from widemargin.model_selection.grid import Grid, Path
from widemargin.model_selection.results import Candidate, Search
from widemargin.model_selection.scores import Score
from widemargin.model_selection.task import TIE, Task, Trial, run_task, standard_error
from widemargin.runtime.cluster import Workers
from widemargin.runtime.threads import thread_count

_CLEARLY = 2.5
"""A candidate is dropped when it trails the leader by this many standard errors of their row-by-row difference."""

type _Key = tuple[Path, int]
type _RunTasks = Callable[[list[Task]], list[list[Trial | str]]]
"""Runs tasks on one fold."""


@dataclass
class _Scores:
    means: list[float] = field(default_factory=list)
    vectors: list[int] = field(default_factory=list)
    terms: NDArray[np.float32] = field(default_factory=lambda: np.empty(0, np.float32))
    """Of every row held out so far."""
    mean: float = -math.inf

    def add(self, trial: Trial) -> None:
        self.means.append(float(trial.terms.mean(dtype=np.float64)))
        self.vectors.append(trial.vectors)
        self.terms = np.concatenate([self.terms, trial.terms])
        self.mean = float(self.terms.mean(dtype=np.float64))


class Race:
    def __init__(self, estimator: Any, grid: Grid, score: Score, time_budget: float | None = None) -> None:
        self._estimator, self._grid, self._score = estimator, grid, score
        self._deadline = math.inf if time_budget is None else time.time() + time_budget
        self._entries: dict[_Key, _Scores] = {}
        self._failure = ""

    def run(self, folds: Folds, on_progress: Callable[[int, str], None] | None = None) -> Search:
        """`on_progress` is told how many folds are done, and how the race stands."""
        survivors: list[_Key] = []
        report = on_progress or (lambda done, text: None)
        workers, threads = Workers(*folds), thread_count(self._estimator.n_jobs)
        with without_convergence_warnings():
            for done in range(len(folds)):
                run, started = partial(workers.map, run_task, threads=threads, part=done), perf_counter()
                if done:
                    scored = self._run_fold(run, survivors)
                    if self._is_late:  # A fold that only some have finished would favour the quick.
                        break
                else:
                    scored = self._explore(run, partial(report, 0))
                if not scored and not self._is_late:
                    raise InputError(f"no candidate could be trained: {self._failure}")
                survivors = self._survivors(scored, (done + 1) / len(folds))
                seconds = (perf_counter() - started) * len(survivors) / max(1, len(scored)) * (len(folds) - done - 1)
                report(done + 1, f"{len(survivors)} of {self._grid.size} candidates remain, {time_left(seconds)}")
        return self._result(survivors)

    @property
    def _is_late(self) -> bool:
        return time.time() > self._deadline

    def _explore(self, run: _RunTasks, report: Callable[[str], None]) -> list[_Key]:
        grid, every_step = self._grid, range(len(self._grid.steps))
        frontier, explored = list(grid.first_paths()), set[Path]()
        incumbent = {path.kernel_number: -math.inf for path in frontier}
        scored: list[_Key] = []
        while frontier and not self._is_late:
            scored += self._record(self._try(run, {path: list(every_step) for path in frontier}, incumbent))
            explored.update(frontier)
            report(f"{len(scored)} candidates tried")
            nearby: set[Path] = set()
            for kernel_number in incumbent:  # Each kernel climbs to its own best before the kernels are compared.
                survivors = self._survivors([key for key in scored if key[0].kernel_number == kernel_number], 0)
                incumbent[kernel_number] = max((self._entries[key].mean for key in survivors), default=-math.inf)
                for key in survivors:
                    nearby.update(grid.neighbours(key[0], is_best=self._entries[key].mean == incumbent[kernel_number]))
                if not survivors:
                    nearby.update(
                        near
                        for path in frontier
                        if path.kernel_number == kernel_number
                        for near in grid.neighbours(path, True)
                    )
            frontier = sorted(nearby - explored)
        return scored

    def _run_fold(self, run: _RunTasks, survivors: list[_Key]) -> list[_Key]:
        steps: dict[Path, list[int]] = {}
        for path, step in sorted(survivors):
            steps.setdefault(path, []).append(step)
        trials = self._try(run, steps, {})
        return [] if self._is_late else self._record(trials)

    def _try(
        self, run: _RunTasks, steps: dict[Path, list[int]], incumbent: dict[int, float]
    ) -> dict[_Key, Trial | str]:
        grid = self._grid
        tasks = [
            Task(
                self._estimator,
                grid.parameters(path),
                [grid.steps[step] for step in numbers],
                self._score.name,
                incumbent.get(path.kernel_number),
                self._deadline,
            )
            for path, numbers in steps.items()
        ]
        return {
            (path, step): trial
            for (path, numbers), trials in zip(steps.items(), run(tasks), strict=True)
            for step, trial in zip(numbers, trials, strict=False)
        }

    def _record(self, trials: dict[_Key, Trial | str]) -> list[_Key]:
        for key, trial in trials.items():
            if isinstance(trial, str):
                self._failure = trial
            else:
                self._entries.setdefault(key, _Scores()).add(trial)
        return [key for key, trial in trials.items() if not isinstance(trial, str)]

    def _survivors(self, keys: list[_Key], share_seen: float) -> list[_Key]:
        """Those who may yet win or tie. The fewer rows are left, the less a deficit can change."""
        if not keys:
            return []
        leader = max((self._entries[key] for key in keys), key=lambda entry: entry.mean)
        tie, doubt = TIE * standard_error(leader.terms), _CLEARLY * math.sqrt(1 - share_seen)

        def survives(entry: _Scores) -> bool:
            return leader.mean - entry.mean <= max(tie, doubt * standard_error(leader.terms - entry.terms))

        return [key for key in keys if survives(self._entries[key])]

    def _result(self, survivors: Iterable[_Key]) -> Search:
        entries, fits = self._entries, sum(len(entry.means) for entry in self._entries.values())
        tied = self._survivors(list(survivors), 1)
        # Paths begin with the strongest regularisation, so a search cut that short would do worse than no search.
        if not tied or (self._is_late and all(step < self._grid.usual_step for _, step in entries)):
            return Search(None, [], self._score.name, self._grid.size, fits, timed_out=True)
        best = min(tied, key=lambda key: (sum(entries[key].vectors), -entries[key].mean, key))
        winner = entries[best]

        def candidate(path: Path, step: int) -> Candidate:
            entry = entries[path, step]
            folds = len(entry.means)
            mean = winner.mean + entry.mean - float(winner.terms[: len(entry.terms)].mean(dtype=np.float64))
            parameters = self._grid.steps[step] | self._grid.parameters(path)
            return Candidate(parameters, self._score.from_mean(mean), folds, sum(entry.vectors) // folds)

        candidates = [candidate(*key) for key in sorted(entries)]
        return Search(candidate(*best), candidates, self._score.name, self._grid.size, fits, self._is_late)
