"""A fit in scikit-learn's terms: the caller's rows as support vectors, and a row of `dual_coef_` for each rival."""

from typing import NamedTuple

import numpy as np

from widemargin.formulations.canonical import Examples
from widemargin.formulations.fit import Terms
from widemargin.formulations.pairs import class_pairs
from widemargin.kernels.matrix import Doubles, Indexes


class Support(NamedTuple):
    rows: Indexes
    dual_coefficients: Doubles
    counts: Indexes
    """For each class."""


def unmerged_support(examples: Examples, terms: Terms, weight: Doubles, class_weights: Doubles | None) -> Support:
    """An example's coefficient is shared among its copies in the caller's order, filling each up to its own bound."""
    is_support = np.zeros(len(examples.row) + 1, bool)  # The last stands for rows with no example.
    is_support[terms.examples] = True
    support, place = np.flatnonzero(is_support), is_support.cumsum() - 1
    class_count = 1 if class_weights is None else len(class_weights)
    classes = examples.target[support].astype(np.int64) if class_count > 1 else np.zeros(len(support), np.int64)

    merged, costs = np.zeros((2, max(1, class_count - 1), len(support)))
    columns, rivals = place[terms.examples], np.zeros(1, np.int64)
    if class_count > 2:
        rival = np.add(*class_pairs(class_count))[terms.outputs] - classes[columns]
        rivals = rival - (rival > classes[columns])
    merged[rivals, columns], costs[rivals, columns] = terms.coefficients, terms.costs

    rows = np.flatnonzero(is_support[examples.of_row])
    rows = rows[np.argsort(examples.of_row[rows], kind="stable")]
    columns = place[examples.of_row[rows]]
    shared = merged[:, columns]
    repeated = np.flatnonzero(examples.copies[support][columns] > 1)
    if len(repeated):
        owners = columns[repeated]
        weights = weight[rows[repeated]] * (1 if class_weights is None else class_weights[classes[owners]])
        shared[:, repeated] = _shares(shared[:, repeated], costs[:, owners], weights, owners)

    kept = np.flatnonzero(shared.any(axis=0))
    kept = kept[np.lexsort((rows[kept], classes[columns[kept]]))]
    return Support(rows[kept], shared[:, kept], np.bincount(classes[columns[kept]], minlength=class_count))


def _shares(totals: Doubles, costs: Doubles, weights: Doubles, owners: Indexes) -> Doubles:
    """Each copy's share of its owner's total. Copies of one owner are neighbours."""
    before = weights.cumsum() - weights
    before -= before[owners.searchsorted(owners)]
    left = np.abs(totals) - np.where(before > 0, costs, 0) * before
    left[left < 1e-12 * np.abs(totals)] = 0
    return np.sign(totals) * np.minimum(left, costs * weights)
