"""Products with one problem's kernel matrix, keeping the rows of it that are costly to compute again.

With few features, computing a kernel value costs about what reading it does, and nothing is kept.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from widemargin.kernels.compiler import compiled
from widemargin.kernels.gram import Gram, empty_block
from widemargin.kernels.matrix import Doubles, Floats, Indexes
from widemargin.kernels.threads import parallel_map

_FEWEST_LINES = 128
_VALUES_PER_THREAD = 1 << 19


def cache_bytes_wanted(gram: Gram, row_count: int) -> int:
    return row_count**2 * (4 if gram.single_precision else 8) if gram.is_costly else 0


class RowCache:
    """Slots are positions in `rows`. A line holds one slot's kernel values against every row."""

    def __init__(self, gram: Gram, rows: Indexes, budget: int, threads: int) -> None:
        self.gram, self._rows, self._budget, self._threads = gram, rows, budget, threads
        self.capacity, self._is_whole = 0, False
        wanted = cache_bytes_wanted(gram, len(rows))
        if wanted and (capacity := min(len(rows), len(rows) * budget // wanted)) >= _FEWEST_LINES:
            # Lines take memory only once they are written.
            self._use(np.empty((capacity, len(rows)), np.float32 if gram.single_precision else np.float64))

    def _use(self, lines: Floats) -> None:
        self.capacity, self._lines, self._is_whole = len(lines), lines, False
        self._line_of, self._slot_of = np.full(len(self._rows), -1), np.full(len(lines), -1)

    def in_double(self) -> "RowCache":
        """The same in float64. This cache gives up its lines, so that the two share one budget."""
        if not self.gram.single_precision:
            return self
        self._use(np.empty((0, 0)))
        return RowCache(self.gram.in_double, self._rows, self._budget, self._threads)

    def admit(self, vectors: Indexes, will_move_again: Callable[[], NDArray[np.bool_]]) -> None:
        """Compute these slots' lines, in place of empty lines and then of ones that are unlikely to be read again."""
        if not self.capacity or self._is_whole:
            return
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

    def block(self, slots: Indexes) -> Floats:
        """K[slots, slots], as `Gram.block` pads it. A block of every slot is kept, and serves as the lines."""
        rows = self._rows[slots]
        if len(rows) == len(self._rows) and (rows == self._rows).all():
            if not self._is_whole:
                self._use(self.gram.block(rows))
                self._line_of, self._slot_of, self._is_whole = slots, slots, True
            return self._lines
        if not self.capacity or (lines := self._line_of[slots]).max() < 0:
            return self.gram.block(rows)
        block, missing = empty_block(len(slots), self._lines.dtype), np.flatnonzero(lines < 0)
        self._in_parallel(
            lambda part: _copy_lines(self._lines, lines[part], slots, block[part]), len(slots), len(slots)
        )
        if len(missing):
            self.gram.store_lines(rows, rows[missing], block, missing)
        return block

    def _in_parallel(self, job: Callable[[slice], None], count: int, values_each: int) -> None:
        threads = min(self._threads, 1 + count * values_each // _VALUES_PER_THREAD)
        step = -(-count // (16 * threads)) * 16
        parallel_map(job, [slice(start, start + step) for start in range(0, count, max(1, step))], threads)

    def product(self, slots: Indexes, rows: Indexes, vectors: Indexes, coefficients: Doubles) -> Doubles:
        """K[slots, vectors] · coefficients, where `rows` are the slots' rows."""
        if not self.capacity:
            return self.gram.product(rows, self._rows[vectors], coefficients)
        if self._is_whole:
            out = np.zeros(len(self._rows))
            _add_lines(self._lines, vectors, coefficients, 0, out)
            return out[slots]
        lines = self._line_of[vectors]
        cached = lines >= 0
        out = self.gram.product(rows, self._rows[vectors[~cached]], coefficients[~cached])
        lines, coefficients = lines[cached], coefficients[cached]
        if 5 * len(slots) < len(self._rows):
            _add_scattered(self._lines, lines, coefficients, slots, out)
            return out
        sums = np.zeros(len(self._rows))
        self._in_parallel(
            lambda part: _add_lines(self._lines, lines, coefficients, part.start, sums[part]), len(sums), len(lines)
        )
        return out + sums[slots]


@compiled
def _copy_lines(lines: Floats, chosen: Indexes, slots: Indexes, block: Floats) -> None:
    for row in range(len(chosen)):
        for column in range(len(slots) if chosen[row] >= 0 else 0):
            block[row, column] = lines[chosen[row], np.uint64(slots[column])]
        for column in range(len(slots), block.shape[1]):
            block[row, column] = 0


@compiled
def _add_scattered(lines: Floats, chosen: Indexes, coefficients: Doubles, slots: Indexes, out: Doubles) -> None:
    for k in range(len(chosen)):
        line, coefficient = lines[chosen[k]], coefficients[k]
        for position in range(len(slots)):
            out[position] += coefficient * line[np.uint64(slots[position])]


@compiled
def _add_lines(lines: Floats, chosen: Indexes, coefficients: Doubles, first_slot: int, sums: Doubles) -> None:
    """Four lines at a time, which keeps more reads from memory in flight."""
    grouped = len(chosen) // 4 * 4
    for k in range(0, grouped, 4):
        a, b = lines[chosen[k], first_slot:], lines[chosen[k + 1], first_slot:]
        c, d = lines[chosen[k + 2], first_slot:], lines[chosen[k + 3], first_slot:]
        ka, kb, kc, kd = coefficients[k], coefficients[k + 1], coefficients[k + 2], coefficients[k + 3]
        for slot in range(len(sums)):
            sums[slot] += (ka * a[slot] + kb * b[slot]) + (kc * c[slot] + kd * d[slot])
    for k in range(grouped, len(chosen)):
        a, ka = lines[chosen[k], first_slot:], coefficients[k]
        for slot in range(len(sums)):
            sums[slot] += ka * a[slot]
