"""From the command line's options to training data and a plan."""

import os
from contextlib import suppress
from pathlib import Path

from widemargin.data.read import read_training
from widemargin.errors import InputError
from widemargin.training.job import Listener
from widemargin.training.kinds import KINDS, Kind, kind_named
from widemargin.training.plan import Plan
from widemargin.training.preprocessing import Recipe, TrainingData, prepare
from widemargin.training.target import choose_task
from widemargin_service.cli.options import Columns, Size, Validation
from widemargin_service.cli.reading import Reading

_MEMORY_LIMITS = Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes")
_LARGEST_CACHE = 4000


def default_cache_size() -> float:
    """In MiB. A container is killed at its own limit, however much memory the machine has."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for path in _MEMORY_LIMITS:
        with suppress(OSError, ValueError):  # Absent, or "max".
            limits.append(int(path.read_text()))
    return min(_LARGEST_CACHE, min(limits) / 4 / 2**20)


def training_data(path: Path, model: str | None, columns: Columns, reading: Reading) -> tuple[TrainingData, Kind]:
    """The kind is the one named, or else the first that suits the target."""
    kind = None if model is None else kind_named(model)
    dataset = read_training(path, reading.options(), columns.target, labelled=kind is None or kind.task != "novelty")
    task = kind.task if kind else choose_task(dataset)
    data = prepare(
        dataset, task, Recipe(columns.scale, columns.drop, columns.categorical, columns.weight, columns.keep)
    )
    return data, kind or next(kind for kind in KINDS.values() if kind.task == task)


def introduce(data: TrainingData, listener: Listener) -> None:
    target = "" if data.task == "novelty" else f" of {data.schema.target or 'label'!r}"
    listener.stage(f"Read {len(data):,} rows for {data.task}{target}")
    for note in data.notes:
        listener.note(note)


def plan_of(kind: Kind, validation: Validation, size: Size) -> Plan:
    if validation.time_budget is not None and not validation.tune:
        raise InputError("--time-budget limits a search, so it needs --tune")
    is_compacted = size.compact or size.max_vectors is not None
    if size.tolerance is not None and not is_compacted:
        raise InputError("--tolerance is what --compact may lose; for the solver's tolerance, use --tol")
    return Plan(
        kind,
        cache_size=size.cache_size or default_cache_size(),
        cv=validation.cv,
        tune=validation.tune,
        score_name=validation.score,
        time_budget=validation.time_budget,
        seed=validation.seed,
        compaction={"tolerance": size.tolerance, "max_vectors": size.max_vectors} if is_compacted else None,
    )
