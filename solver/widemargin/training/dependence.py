"""What ties a table's rows together: a group, a time, or copies of a row that chance cannot explain."""

import re

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from widemargin.columns.cells import Cells
from widemargin.columns.choosing import choose
from widemargin.columns.date import Date
from widemargin.columns.identifiers import has_id_name, words_of_name
from widemargin.columns.notation import Notation
from widemargin.columns.number import Number
from widemargin.columns.vocabulary import are_values
from widemargin.errors import InputError
from widemargin.formulations.canonical import canonical
from widemargin.kernels.matrix import Doubles, Indexes, Matrix, is_dense
from widemargin.model_selection.splits import Dependence

_SUBJECT_NAME = re.compile(
    r"(subject|patient|participant|speaker|user|customer|client|household|session) ?(#|id|key|code|number|no)?"
)
_FEWEST_GROUPS = 10
"""An id with fewer values is a code for a category."""
_LEAST_SHARE_OF_REPEATS = 0.05
_CHANCE = 0.01
"""Copies are taken to be chance if a row of independent columns would be met again at least this often."""


def group_numbers(cells: Cells, notation: Notation) -> Indexes:
    """A row with no value is a group of its own."""
    words, codes = cells.words()
    return np.where(np.array(are_values(words, notation))[codes], codes, len(words) + np.arange(len(codes)))


def is_repeating_id(cells: Cells, notation: Notation) -> bool:
    name = str(cells.name)
    if not (has_id_name(name) or _SUBJECT_NAME.fullmatch(words_of_name(name))):
        return False
    words = cells.words().words
    if any("e+" in word.lower() and word[0].isdecimal() for word in words[:100]):  # A spreadsheet rounded them.
        return False
    sizes = np.unique(group_numbers(cells, notation), return_counts=True)[1]
    has_repeats = len(cells) - len(sizes) >= _LEAST_SHARE_OF_REPEATS * len(cells)
    return len(words) >= _FEWEST_GROUPS and has_repeats and int(sizes.max()) <= len(cells) / 2


def moments(cells: Cells, notation: Notation) -> Doubles:
    """A column of dates or numbers, as numbers in the same order."""
    found = choose(cells, notation, "keep", numeric_flags=False)
    if isinstance(found, str) or not isinstance(found.column, Date | Number):
        found = choose(cells, notation, "date")
    if isinstance(found, str) or not isinstance(found.column, Date | Number):
        raise InputError(f"`time` needs a column of dates or numbers, but {cells.name!r} is not one")
    values = found.column.read(found.cells, notation)
    if np.isnan(values).any():
        raise cells.error(np.isnan(values), "`time` needs a value in every row")
    return values


def with_copy_groups(dependence: Dependence, features: Matrix) -> tuple[Dependence, int]:
    """Also how many rows have unexplained copies."""
    # Folds in time show just how often a row that came before comes again.
    if dependence.times is not None or (copies := _copy_groups(features)) is None:
        return dependence, 0
    groups = copies if dependence.groups is None else _joined_groups(dependence.groups, copies)
    return dependence._replace(groups=groups), int((copies < len(copies)).sum())


def _copy_groups(features: Matrix) -> Indexes | None:
    """A number for each row, shared only with its unexplained copies. None if there are none.

    With a few coarse columns, different people give equal rows, and new rows will equal old ones just as often.
    """
    count = features.shape[0]
    numbers = canonical(features, np.zeros(count), np.ones(count)).of_row
    repeated = np.flatnonzero(np.bincount(numbers)[numbers] > 1)
    if not len(repeated):
        return None
    unexplained = repeated[_expected_copies(features, repeated) < _CHANCE]
    groups = count + np.arange(count)
    groups[unexplained] = numbers[unexplained]
    return groups if len(unexplained) else None


def _expected_copies(features: Matrix, rows: Indexes) -> Doubles:
    count = features.shape[0]
    if not is_dense(features):
        shares = np.bincount(features.indices, minlength=features.shape[1]).clip(1) / count
        return count * np.exp((features[rows] != 0) @ np.log(shares))  # type: ignore[no-any-return]
    expected = np.full(len(rows), float(count))
    for column in features.T:
        _, places, sizes = np.unique(column, return_inverse=True, return_counts=True)
        expected *= sizes[places[rows]] / count
        if expected.max() < _CHANCE:
            break
    return expected


def _joined_groups(first: Indexes, second: Indexes) -> Indexes:
    """Rows that share a group in either numbering share one here."""
    size = first.max() + second.max() + 2
    links = coo_array((np.ones(len(first)), (first, first.max() + 1 + second)), shape=(size, size))
    return np.asarray(connected_components(links, directed=False)[1][first], np.int64)
