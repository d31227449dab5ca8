"""Fitting the map, shift and scale of numbers. The rows' order never matters, and a weight of k is k copies."""

from statistics import NormalDist
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from widemargin.kernels.matrix import Doubles, Indexes, Matrix

type Scaling = Literal["rank", "robust", "standard", "minmax", "none"]
"""`rank` is the `rank_blend`. `robust` is `standard` within the `tame_range`, for models that need straight lines."""

_KNOT_SHARES = np.union1d(np.linspace(0, 1, 33), [0.01, 0.99])
_EXTREME_SHARE = 0.02
_BLEND_DEVIATION = 0.86  # Of the blend of a normal column.
_WILD_SPANS = 30
_ONE_COLUMN = np.zeros(1, np.int64)


class Spread(NamedTuple):
    """For each of some columns."""

    low: Doubles
    high: Doubles
    mean: Doubles
    deviation: Doubles
    is_binary: NDArray[np.bool_]


def distribution(values: Doubles, weights: Doubles) -> tuple[Doubles, Doubles]:
    """The distinct values in rising order, and the total weight of each."""
    if (weights == 1).all():
        distinct, counts = np.unique(values, return_counts=True)
        return distinct, counts.astype(np.float64)
    order = np.lexsort((weights, values))
    distinct, firsts = np.unique(values[order], return_index=True)
    return distinct, np.add.reduceat(weights[order], firsts)


def median(distinct: Doubles, totals: Doubles) -> float:
    running = totals.cumsum()
    lower, upper = (distinct[running.searchsorted(running[-1] / 2, side)] for side in ("left", "right"))
    return float(lower / 2 + upper / 2)


def spread(values: Doubles, totals: Doubles, firsts: Indexes = _ONE_COLUMN) -> Spread:
    """Of columns laid end to end, which begin at `firsts`. Each value has its total weight beside it."""
    owner = np.repeat(np.arange(len(firsts)), np.diff(firsts, append=len(values)))
    low, high = np.minimum.reduceat(values, firsts), np.maximum.reduceat(values, firsts)
    unit = np.ldexp(0.5, np.frexp(np.maximum(-low, high))[1])  # A power of two, so that no square overflows.
    units, weight = values / unit[owner], np.add.reduceat(totals, firsts)
    mean = np.add.reduceat(units * totals, firsts) / weight
    variance = np.add.reduceat((units - mean[owner]) ** 2 * totals, firsts) / weight
    is_binary = np.logical_and.reduceat((values == 0) | (values == 1), firsts)
    return Spread(low, high, np.where(low == high, low, mean * unit), np.sqrt(variance) * unit, is_binary)


def sparse_spread(matrix: Matrix, weights: Doubles) -> tuple[Indexes, Doubles, Spread]:
    """The columns that hold a non-zero, the share of the weight that has one, and their spread with zeros counted."""
    entry_weights, total = np.repeat(weights, np.diff(matrix.indptr)), np.sort(weights).sum()
    order = np.lexsort((entry_weights, matrix.data, matrix.indices))
    values, entry_weights = matrix.data[order], entry_weights[order]
    columns, firsts, counts = np.unique(matrix.indices[order], return_index=True, return_counts=True)
    filled, has_zeros = np.add.reduceat(entry_weights, firsts), counts < len(weights)
    values = np.insert(values, firsts[has_zeros], 0)
    entry_weights = np.insert(entry_weights, firsts[has_zeros], (total - filled[has_zeros]).clip(0))
    return columns, filled / total, spread(values, entry_weights, firsts + has_zeros.cumsum() - has_zeros)


def _quantiles(distinct: Doubles, totals: Doubles, shares: Doubles) -> Doubles:
    running = totals.cumsum()
    found: Doubles = distinct.take(running.searchsorted(shares * running[-1]), mode="clip")
    return found


def _half_span(distinct: Doubles, totals: Doubles) -> float:
    """Half the range of the middle 80% or, if those are all one value, the median distance of the others from it."""
    low, high = _quantiles(distinct, totals, np.array([0.1, 0.9]))
    others = distinct != low
    if low < high or not others.any():
        return float(high / 2 - low / 2)
    return median(*distribution(np.abs(distinct[others] - low), totals[others]))


def tame_range(distinct: Doubles, totals: Doubles) -> tuple[float, float]:
    """The least and the greatest value, but for wild ones, which lie many times the bulk's span from the median."""
    distances = np.abs(distinct / 2 - median(distinct, totals) / 2)
    tame = distinct[distances <= _WILD_SPANS * _half_span(distinct, totals)]
    return (float(tame[0]), float(tame[-1])) if len(tame) > 1 else (float(distinct[0]), float(distinct[-1]))


def rank_blend(distinct: Doubles, totals: Doubles) -> tuple[Doubles, Doubles]:
    """Knots at quantiles, and their levels: the mean of the rank's normal score and asinh((x − median) / deviation).

    The rank spreads crowded values out, and asinh keeps the gaps that ranks would hide.
    """
    knots = np.unique(_quantiles(distinct, totals, _KNOT_SHARES).clip(*tame_range(distinct, totals)))
    ranks = ((totals.cumsum() - totals / 2) / totals.sum())[distinct.searchsorted(knots)]
    scores = np.array([NormalDist().inv_cdf(rank) for rank in ranks.clip(_EXTREME_SHARE, 1 - _EXTREME_SHARE)])
    distances = (knots / 2 - median(distinct, totals) / 2) / _half_span(distinct, totals) * 2
    levels = (scores + np.arcsinh(distances * NormalDist().inv_cdf(0.9))) / 2 / _BLEND_DEVIATION
    levels, firsts = np.unique(levels.round(6), return_index=True)
    return knots[firsts], levels


def shift_and_scale(
    method: Scaling, columns: Spread, may_shift: NDArray[np.bool_] | bool = True
) -> tuple[Doubles, Doubles]:
    """By `standard` or `minmax`. Where a column may not be shifted, its zeros stay zeros."""
    low, high = columns.low, columns.high
    if method == "minmax":
        centre, size = low / 2 + high / 2, np.where(may_shift, high / 2 - low / 2, np.maximum(-low, high))
    else:
        centre, size = np.where(columns.is_binary, 0, columns.mean), np.where(columns.is_binary, 1, columns.deviation)
    is_flat = (low == high) | (size < np.finfo(np.float64).tiny)
    return np.where(may_shift, centre, 0.0), 1 / np.where(is_flat, 1, size)
