"""The compiled passes from a raw matrix to features."""

import math

import numpy as np
from scipy.sparse import csr_array

from widemargin.kernels.compiler import compiled
from widemargin.kernels.matrix import Doubles, Indexes, Matrix, as_matrix
from widemargin.model.cells import UNSEEN

SHIFT, SCALE, FILL, LOW, HIGH, CATEGORY_COUNT = range(6)
"""The rows of a plan, which has a column for each raw column. One array is quicker to pass than six."""

_MOST_DENSE_FEATURES_PER_COLUMN = 16


@compiled
def fill_and_scale(raw: Doubles, plan: Doubles, markers: Doubles, nan_is_missing: bool) -> tuple[int, int, int, int]:
    """Check, fill and scale `raw` in place. `markers` are numbers that mean "missing".

    Returns the flat position of the first unusable value, which is left as it was, or else −1; and the counts of
    filled values, unseen categories and rows outside the training range.
    """
    filled = unseen = rows_outside = 0
    for row in range(raw.shape[0]):
        outside = False
        for column in range(raw.shape[1]):
            value, is_category = raw[row, column], plan[CATEGORY_COUNT, column] > 0
            is_missing = nan_is_missing and math.isnan(value)
            for marker in range(len(markers)):
                is_missing |= value == markers[marker] and not is_category
            if is_missing:
                value = plan[FILL, column]
                filled += 1
            elif is_category:
                unseen += int(value == UNSEEN)
            else:
                outside |= (value < plan[LOW, column]) | (value > plan[HIGH, column])
            value = (value - plan[SHIFT, column]) * plan[SCALE, column]
            if not math.isfinite(value):
                return row * raw.shape[1] + column, 0, 0, 0
            raw[row, column] = value
        rows_outside += int(outside)
    return -1, filled, unseen, rows_outside


def one_hot(values: Doubles, category_counts: Doubles, feature_count: int) -> Matrix:
    """Spread each category's position over 0/1 features. With many categories, the result is sparse."""
    rows, width = values.shape
    places = np.empty((rows, width), np.int64)
    is_dense = feature_count <= _MOST_DENSE_FEATURES_PER_COLUMN * width
    dense = np.zeros((rows if is_dense else 0, feature_count))
    _spread(values, category_counts, places, dense)
    if is_dense:
        return dense
    return as_matrix(csr_array((values.ravel(), places.ravel(), np.arange(rows + 1) * width), (rows, feature_count)))


@compiled
def _spread(values: Doubles, category_counts: Doubles, places: Indexes, dense: Doubles) -> None:
    for row in range(values.shape[0]):
        first = 0
        for column in range(values.shape[1]):
            count, place = int(category_counts[column]), first
            if count:
                is_known = 0 <= values[row, column] < count
                place += int(values[row, column]) if is_known else 0
                values[row, column] = is_known
            places[row, column] = place
            if len(dense):
                dense[row, place] = values[row, column]
            first += max(count, 1)
