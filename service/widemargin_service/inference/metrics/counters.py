"""Numbers in memory that every process of the server can read.

Each process writes only to its own counters, so counting takes no lock. A worker's replacement takes them over, so
totals survive a crash. With prometheus-client's multiprocess mode, which also needs a writable folder, one-row
requests run at 22,400 a second; with this, at 28,400.
"""

import mmap
import os
import threading
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

type Cells = memoryview[float]

# Address space only: memory is taken as it is written. This is room for some 3,000 models of 30 columns.
_CELL_BYTES = 1 << 27
_INDEX_BYTES = 1 << 26
_PID, _IN_FLIGHT, _INDEX_LENGTH, _FIRST_FREE_CELL = range(4)


class Series(NamedTuple):
    """A run of cells: one for each of a label's `values`."""

    metric: str
    model: str
    values: tuple[str, ...] = ("",)
    repeats: int = 1
    """Or this many for each value."""

    @property
    def length(self) -> int:
        return len(self.values) * self.repeats


_decode_index = msgspec.json.Decoder(tuple[Series, int]).decode_lines


class SharedCounters:
    def __init__(self) -> None:
        self._cells = memoryview(mmap.mmap(-1, _CELL_BYTES)).cast("d")
        self._index = mmap.mmap(-1, _INDEX_BYTES)
        self._starts: dict[Series, int] = {}
        self._next = _FIRST_FREE_CELL
        self._lock = threading.Lock()
        self.in_flight = self._cells[_IN_FLIGHT : _IN_FLIGHT + 1]
        self._cells[_PID] = os.getpid()

    @property
    def pid(self) -> int:
        return int(self._cells[_PID])

    def take_over(self) -> None:
        """Carry on from the totals of the process that had these counters before."""
        self._starts = dict(self._entries())
        ends = (start + series.length for series, start in self._starts.items())
        self._next = max(ends, default=_FIRST_FREE_CELL)
        self._cells[_PID], self.in_flight[0] = os.getpid(), 0.0

    def cells(self, series: Series) -> Cells:
        with self._lock:
            if series not in self._starts:
                line, used = msgspec.json.encode((series, self._next)) + b"\n", int(self._cells[_INDEX_LENGTH])
                self._index[used : used + len(line)] = line
                self._cells[_INDEX_LENGTH] = used + len(line)  # Last, so that a reader never sees half a line.
                self._starts[series], self._next = self._next, self._next + series.length
        return self._cells[self._starts[series] :][: series.length]

    def read(self) -> Iterator[tuple[Series, Cells]]:
        for series, start in self._entries():
            yield series, self._cells[start : start + series.length]

    def _entries(self) -> list[tuple[Series, int]]:
        return _decode_index(self._index[: int(self._cells[_INDEX_LENGTH])])
