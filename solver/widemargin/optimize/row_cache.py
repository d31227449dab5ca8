"""Products with one problem's kernel matrix, keeping the rows of it that are costly to compute again.

With few features, computing a kernel value costs about what reading it does, and nothing is kept.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from widemargin.kernels.compiler import compiled
from widemargin.kernels.gram import Gram
from widemargin.kernels.matrix import Doubles, Floats, Indexes

_FEWEST_LINES = 128


def cache_bytes_wanted(gram: Gram, row_count: int) -> int:
    return row_count**2 * (4 if gram.single_precision else 8) if gram.is_costly else 0


class RowCache:
    """Slots are positions in `rows`. A line holds one slot's kernel values against every row."""

    def __init__(self, gram: Gram, rows: Indexes, budget: int) -> None:
        self.gram, self._rows = gram, rows
        wanted = cache_bytes_wanted(gram, len(rows))
        capacity = min(len(rows), len(rows) * budget // wanted) if wanted else 0
        self.capacity = capacity if capacity >= _FEWEST_LINES else 0
        if self.capacity:  # Lines take memory only once they are written.
            self._lines = np.empty((capacity, len(rows)), np.float32 if gram.single_precision else np.float64)
            self._line_of, self._slot_of = np.full(len(rows), -1), np.full(capacity, -1)

    def admit(self, vectors: Indexes, will_move_again: Callable[[], NDArray[np.bool_]]) -> None:
        """Compute lines for these slots, in place of empty lines and then of lines that are unlikely to be read again."""
        missing = vectors[self._line_of[vectors] < 0]
        lines = np.flatnonzero(self._slot_of < 0)
        if len(lines) < len(missing):
            wanted = will_move_again()
            missing = missing[wanted[missing]]
            wanted[vectors] = True
            lines = np.concatenate([lines, np.flatnonzero((self._slot_of >= 0) & ~wanted[self._slot_of])])
        missing, lines = missing[: len(lines)], lines[: len(missing)]
        if len(missing):
            evicted = self._slot_of[lines]
            self._line_of[evicted[evicted >= 0]] = -1
            self._line_of[missing], self._slot_of[lines] = lines, missing
            self.gram.store_lines(self._rows, self._rows[missing], self._lines, lines)

    def product(self, slots: Indexes, rows: Indexes, vectors: Indexes, coefficients: Doubles) -> Doubles:
        """K[slots, vectors] · coefficients, where `rows` are the slots' rows."""
        if not self.capacity:
            return self.gram.product(rows, self._rows[vectors], coefficients)
        lines = self._line_of[vectors]
        cached = lines >= 0
        out = self.gram.product(rows, self._rows[vectors[~cached]], coefficients[~cached])
        _add_lines(self._lines, lines[cached], coefficients[cached], slots, out)
        return out


@compiled
def _add_lines(lines: Floats, chosen: Indexes, coefficients: Doubles, slots: Indexes, out: Doubles) -> None:
    """Whole lines are summed with SIMD unless few of their values are needed."""
    whole = 5 * len(slots) > lines.shape[1]
    sums = np.zeros(lines.shape[1] if whole else 0)
    for k in range(len(chosen)):
        line, coefficient = lines[chosen[k]], coefficients[k]
        if whole:
            for slot in range(len(sums)):
                sums[slot] += coefficient * line[slot]
        else:
            for position in range(len(slots)):
                out[position] += coefficient * line[np.uint64(slots[position])]
    for position in range(len(slots) if whole else 0):
        out[position] += sums[slots[position]]
