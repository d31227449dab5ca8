"""Products with one problem's kernel matrix, keeping the kernel rows that are costly to compute again."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from widemargin.kernels.matrix import Doubles, Floats, Indexes
from widemargin.kernels.operator import KernelOperator, Precision
from widemargin.runtime.aligned import padded, padded_empty
from widemargin.runtime.compiler import compiled
from widemargin.runtime.threads import parallel_map, slices
from widemargin.solvers.options import Options
from widemargin.solvers.policy import FEWEST_CACHED_ROWS, Method, has_costly_products

_VALUES_PER_THREAD = 1 << 19  # Reading fewer takes less time than waking a thread.


class RowCache:
    """Slots are positions in `rows`. An entry is one slot's kernel row, against the slots that are covered.

    Entries cover every slot for as long as they can, since then they also serve the catching up of shrunk rows.
    """

    def __init__(self, operator: KernelOperator, rows: Indexes, options: Options) -> None:
        self._rows, self._options, self._policy = rows, options, options.policy
        lowest = min(self._policy.lowest_precision(len(rows), operator.width), Precision.SINGLE)
        self.operator = operator = operator.refined(lowest)
        self.holds_all = self._policy.holds_whole_matrix(operator, len(rows), options.memory)
        size = 0 if self.holds_all else min(options.memory, self._policy.cache_bytes(operator, len(rows)))
        # Entries take memory only once they are written.
        self._memory = np.empty(size // operator.precision.dtype.itemsize, operator.precision.dtype)
        self._whole: Floats | None = None
        self._cover(np.arange(len(rows)))
        self.fits_most_rows = 2 * self._capacity >= len(rows)

    @property
    def computes_every_value(self) -> bool:
        """Then blocks and products share no state, and may run at once."""
        return not (self._capacity or self.holds_all) and self._whole is None

    def _cover(self, slots: Indexes) -> None:
        capacity = min(len(slots), len(self._memory) // len(slots))
        self._capacity: int = capacity if capacity >= FEWEST_CACHED_ROWS else 0
        self._covered: Indexes = slots
        if self._capacity:
            self._entries = self._memory[: capacity * len(slots)].reshape(capacity, len(slots))
            self._entry_of, self._slot_of = np.full(len(self._rows), -1), np.full(capacity, -1)
            self._column_of = np.empty(len(self._rows), np.int64)
            self._column_of[slots] = np.arange(len(slots))

    def narrow(self, slots: Indexes) -> None:
        """Cover only these slots, if the policy finds that worth the copying."""

        def kept() -> Indexes:
            return np.sort(self._entry_of[slots][self._entry_of[slots] >= 0])

        if not len(self._memory):
            return
        is_full = not self._capacity or self._slot_of.min() >= 0
        if not self._policy.narrows_cache(len(slots), len(self._covered), lambda: len(kept()), is_full):
            return
        if not self._capacity:
            self._cover(slots)
            return
        entries, chosen, columns = self._entries, kept(), self._column_of[slots]
        owners = self._slot_of[chosen]
        self._cover(slots)
        if self._capacity:  # In place: each value moves towards the start, so none is overwritten unread.
            _copy_entries(entries, chosen, columns, self._entries)
            self._entry_of[owners], self._slot_of[: len(chosen)] = np.arange(len(chosen)), owners

    def widen(self) -> None:
        """Cover every slot again."""
        if len(self._covered) < len(self._rows):
            self._cover(np.arange(len(self._rows)))

    def leave_coarse(self) -> None:
        self.operator, self._whole = self.operator.refined(Precision.SINGLE), None
        self._cover(np.arange(len(self._rows)))

    def in_double(self) -> "RowCache":
        """The same in float64. This cache gives up its entries, so that the two share one budget."""
        if self.operator.precision is Precision.DOUBLE:
            return self
        self._memory, self._entries, self._capacity, self._whole = np.empty(0), np.empty((0, 0)), 0, None
        return RowCache(self.operator.refined(Precision.DOUBLE), self._rows, self._options)

    def admit(self, vectors: Indexes, will_move_again: Callable[[], NDArray[np.bool_]]) -> None:
        """Compute these slots' entries, in place of empty ones and then of ones that are unlikely to be read again."""
        if not self._policy.uses(Method.ROW_CACHE, self._capacity and self._whole is None):
            return
        missing = vectors[self._entry_of[vectors] < 0]
        entries = np.flatnonzero(self._slot_of < 0)
        if len(entries) < len(missing):
            wanted = will_move_again()
            missing = missing[wanted[missing]]
            wanted[vectors] = True
            entries = np.concatenate([entries, np.flatnonzero((self._slot_of >= 0) & ~wanted[self._slot_of])])
        missing, entries = missing[: len(entries)], entries[: len(missing)]
        if len(missing):
            evicted = self._slot_of[entries]
            self._entry_of[evicted[evicted >= 0]] = -1
            self._entry_of[missing], self._slot_of[entries] = entries, missing
            self.operator.store_rows(self._rows[missing], self._rows[self._covered], self._entries, entries)

    def block(self, slots: Indexes) -> Floats:
        """K[slots, slots], padded for SMO. A block of every slot is kept, and serves as the entries."""
        rows, operator = self._rows[slots], self.operator
        is_every_row = len(rows) == len(self._rows) and (rows == self._rows).all()
        if self._whole is None and (is_every_row or self.holds_all):
            self._whole = self._computed(self._rows)
        if self._whole is not None and is_every_row:
            return self._whole
        if self._whole is not None and has_costly_products(operator):
            return self._gathered(self._whole, slots, slots)
        if not self._capacity:
            return self._computed(rows)
        entries = self._entry_of[slots]
        missing = np.flatnonzero(entries < 0)
        if not self._policy.reads_block(operator, len(slots), len(slots) - len(missing), len(self._covered)):
            return self._computed(rows)
        block = self._gathered(self._entries, entries, self._column_of[slots])
        if len(missing):
            operator.store_rows(rows[missing], rows, block, missing)
        return block

    def _computed(self, rows: Indexes) -> Floats:
        return padded(self.operator.block(rows, self._policy.by_symmetry(self.operator)))

    def _gathered(self, source: Floats, entries: Indexes, columns: Indexes) -> Floats:
        """source[entries, columns] as a block. Entries of −1 are left to be filled."""
        size = len(entries)
        block = padded_empty(size, size, source.dtype)
        self._in_parallel(lambda part: _copy_entries(source, entries[part], columns, block[part]), size, 4 * size)
        return block

    def _in_parallel(self, job: Callable[[slice], None], count: int, values_each: int) -> None:
        """One slice for each thread, since long runs of memory are the quickest to read. No sum spans two slices."""
        threads = min(self._options.threads, 1 + count * values_each // _VALUES_PER_THREAD)
        parallel_map(job, slices(count, max(1, -(-count // (16 * threads))) * 16), threads)

    def matvec(self, slots: Indexes, rows: Indexes, vectors: Indexes, coefficients: Doubles) -> Doubles:
        """K[slots, vectors] · coefficients, where `rows` are the slots' rows. The slots must be covered."""
        if self._whole is not None:
            return self._entry_sums(self._whole, vectors, coefficients, len(self._rows))[slots]
        if not self._capacity:
            return self.operator.matmat(rows, self._rows[vectors], coefficients)
        entries, columns = self._entry_of[vectors], self._column_of[slots]
        cached = entries >= 0
        out = self.operator.matmat(rows, self._rows[vectors[~cached]], coefficients[~cached])
        return out + self._entry_sums(self._entries, entries[cached], coefficients[cached], len(self._covered))[columns]

    def _entry_sums(self, source: Floats, entries: Indexes, coefficients: Doubles, length: int) -> Doubles:
        sums, add = np.zeros(length), partial(_add_entries, source, entries, coefficients)
        self._in_parallel(lambda part: add(part.start, sums[part]), length, len(entries))
        return sums


@compiled
def _copy_entries(entries: Floats, chosen: Indexes, slots: Indexes, block: Floats) -> None:
    for row in range(len(chosen)):
        for column in range(len(slots) if chosen[row] >= 0 else 0):
            block[row, column] = entries[chosen[row], np.uint64(slots[column])]
        for column in range(len(slots), block.shape[1]):
            block[row, column] = 0


@compiled
def _add_entries(entries: Floats, chosen: Indexes, coefficients: Doubles, first_slot: int, sums: Doubles) -> None:
    """Four entries at a time, which keeps more reads from memory in flight."""
    grouped = len(chosen) // 4 * 4
    for k in range(0, grouped, 4):
        a, b = entries[chosen[k], first_slot:], entries[chosen[k + 1], first_slot:]
        c, d = entries[chosen[k + 2], first_slot:], entries[chosen[k + 3], first_slot:]
        ka, kb, kc, kd = coefficients[k], coefficients[k + 1], coefficients[k + 2], coefficients[k + 3]
        for slot in range(len(sums)):
            sums[slot] += (ka * a[slot] + kb * b[slot]) + (kc * c[slot] + kd * d[slot])
    for k in range(grouped, len(chosen)):
        a, ka = entries[chosen[k], first_slot:], coefficients[k]
        for slot in range(len(sums)):
            sums[slot] += ka * a[slot]
