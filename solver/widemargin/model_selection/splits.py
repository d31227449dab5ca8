"""Which rows each fold trains on and holds out: shuffled, by group, or forward in time."""

import heapq
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from widemargin.errors import InputError
from widemargin.kernels.matrix import Doubles, Indexes

type Split = tuple[Indexes, Indexes]

_ENOUGH_ROWS, _MOST_REPEATS = 3000, 5
_FEWEST_SAMPLED_OF_A_CLASS = 10


class Dependence(NamedTuple):
    """What ties rows together, so that shuffling them into folds would flatter a model."""

    groups: Indexes | None = None
    """A number for each row. No group is on both sides of a split."""
    times: Doubles | None = None
    """Every held-out row is later than all that are trained on."""

    @property
    def exists(self) -> bool:
        return self.groups is not None or self.times is not None

    def take(self, rows: Indexes) -> "Dependence":
        return Dependence._make(None if values is None else values[rows] for values in self)


INDEPENDENT = Dependence()


def split(
    target: NDArray[Any], weight: Doubles, count: int, seed: int, stratified: bool, dependence: Dependence = INDEPENDENT
) -> list[Split]:
    """The training and held-out rows of each fold, without the rows of no weight.

    Unlike StratifiedKFold, this takes classes of any size. A fold that would train on a single class is left out.
    """
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(weight))
    if not 2 <= count <= len(rows):
        raise InputError(f"the number of folds must be from 2 to the number of rows, {len(rows)}, but it is {count}")
    if stratified:
        rows = rows[np.argsort(target[rows], kind="stable")]
        if np.count_nonzero(np.bincount(target[rows]) > 1) < 2:
            raise InputError("cross-validation needs two classes that each have at least two rows")
    groups, times = dependence.take(rows)
    strata = target[rows] if stratified else np.zeros(len(rows), np.int64)
    fold_of = np.arange(len(rows)) % count if groups is None else _folds_of_groups(groups, strata, count)
    sides = [(fold_of != fold, fold_of == fold) for fold in range(count)]
    if times is not None:
        periods = _periods(times, count + 1)
        apart = sides if groups is not None else [(np.True_, np.True_)] * count
        latest_first = zip(range(count, 0, -1), apart, strict=True)
        sides = [((periods < period) & ours, (periods == period) & theirs) for period, (ours, theirs) in latest_first]
    usable = [(a, b) for a, b in sides if a.any() and b.any() and (not stratified or np.ptp(strata[a]))]
    if not usable:
        raise InputError("no fold has both rows to hold out and enough others to train on, given their groups or times")
    return [(np.sort(rows[training]), np.sort(rows[held_out])) for training, held_out in usable]


def _folds_of_groups(groups: Indexes, strata: Indexes, count: int) -> Indexes:
    """Largest first, each group joins the fold with the fewest rows from groups whose rarest class is the same."""
    _, firsts, members, sizes = np.unique(groups, return_index=True, return_inverse=True, return_counts=True)
    if len(sizes) < count:
        raise InputError(f"{count} folds need as many groups, but there are {len(sizes)}")
    rarest = np.full(len(sizes), len(strata))
    np.minimum.at(rarest, members, np.bincount(strata).argsort(kind="stable").argsort()[strata])
    fold_of, totals = np.empty(len(sizes), np.int64), [0] * count
    order = np.lexsort((firsts, -sizes, rarest))
    for alike in np.split(order, np.flatnonzero(np.diff(rarest[order])) + 1):
        loads = sorted((0, total, fold) for fold, total in enumerate(totals))
        for group, size in zip(alike.tolist(), sizes[alike].tolist(), strict=True):
            load, total, fold = loads[0]
            heapq.heapreplace(loads, (load + size, total + size, fold))
            fold_of[group], totals[fold] = fold, total + size
    return fold_of[members]


def _periods(times: Doubles, count: int) -> Indexes:
    """Consecutive periods with about as many rows each. Equal times share one."""
    distinct, places, sizes = np.unique(times, return_inverse=True, return_counts=True)
    if len(distinct) <= count:
        return places
    periods: Indexes = (sizes.cumsum() - sizes) * count // len(times)
    return periods[places]


def repeated_split(
    target: NDArray[Any], weight: Doubles, count: int, seed: int, stratified: bool, dependence: Dependence = INDEPENDENT
) -> list[Split]:
    """For a search. Small data is shuffled several times over, or the luck of one shuffle would choose the winner."""
    wanted = math.ceil(_ENOUGH_ROWS / max(1, int(np.count_nonzero(weight))))
    seeds = range(seed, seed + (min(_MOST_REPEATS, wanted) if dependence.times is None else 1))
    return [fold for each in seeds for fold in split(target, weight, count, each, stratified, dependence)]


def sample(target: NDArray[Any], size: int, seed: int, stratified: bool) -> Indexes:
    """About `size` rows, in their order. Each class keeps its share, and a rare one a few rows at least."""
    if size >= len(target):
        return np.arange(len(target))
    rows = np.random.default_rng(seed).permutation(len(target))
    if not stratified:
        return np.sort(rows[:size])
    rows, counts = rows[np.argsort(target[rows], kind="stable")], np.bincount(target)
    ranks = np.arange(len(rows)) - (counts.cumsum() - counts).repeat(counts)
    quotas = np.maximum(_FEWEST_SAMPLED_OF_A_CLASS, counts * size // len(rows))
    return np.sort(rows[ranks < quotas.repeat(counts)])
