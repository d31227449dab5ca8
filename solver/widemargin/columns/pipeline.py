"""From a table's cells to its features, for training, the command line, Python and every protocol."""

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import reduce
from itertools import accumulate, chain, cycle, pairwise
from operator import call
from typing import Any

import numpy as np

from widemargin.columns.base import FAR, FILLED, OUTSIDE, UNKNOWN, UNUSABLE, Block, FeatureRow, Scalar
from widemargin.columns.category import Category, encode_category
from widemargin.columns.cells import PLAIN_TYPES, CellError, Cells
from widemargin.columns.date import Date, encode_date
from widemargin.columns.exact_category import ExactCategory
from widemargin.columns.flag import Flag, encode_flag
from widemargin.columns.merging import merged
from widemargin.columns.notation import Notation
from widemargin.columns.number import Number, encode_number
from widemargin.columns.spelling import Missing
from widemargin.columns.statistics import InputStatistics
from widemargin.columns.text import Text
from widemargin.columns.vector import Vector
from widemargin.kernels.matrix import Csr, Doubles, Indexes
from widemargin.runtime.binding import bind, constants
from widemargin.runtime.compiler import compiled, helper

type AnyColumn = Number | Flag | Category | ExactCategory | Date | Text | Vector
type Features = Doubles | Csr

_SCALAR_KINDS: tuple[type, ...] = Number, Flag, Category, Date
_NUMBER, _FLAG, _CATEGORY, _DATE = range(len(_SCALAR_KINDS))
_KIND_NUMBERS = {kind: number for number, kind in enumerate(_SCALAR_KINDS)} | {ExactCategory: _CATEGORY}
_MOST_ENTRIES = 10  # Of one scalar column in one row: a date's.
_MOST_DENSE_FEATURES_PER_VALUE = 16
_MANY_ROWS = 16
_NO_INDEXES, _NO_COUNTS = np.empty(0, np.int64), np.empty((0, 0), np.int64)


class Pipeline:
    """Each column's features lie together, in the columns' order. Every method raises CellError for a faulty cell."""

    def __init__(self, columns: Sequence[AnyColumn], missing: Sequence[str] = (), decimal: str | None = None) -> None:
        self.columns, self._missing, self._decimal = columns, Missing(missing), decimal
        ends = [0, *accumulate(column.feature_count for column in columns)]
        self.spans = [range(*span) for span in pairwise(ends)]
        """The features of each column."""
        self.feature_count = ends[-1]
        self.takes_numbers = all(column.takes_numbers for column in columns)
        self._blocks = [(at, column) for at, column in enumerate(columns) if isinstance(column, Block)]
        self._readers = [c.reader(self._missing) if isinstance(c, Scalar) else lambda _: 0.0 for c in columns]
        values = sum(column.feature_count if isinstance(column, Vector | Date) else 1 for column in columns)
        has_text = any(isinstance(column, Text) for column in columns)
        self._is_sparse = has_text or self.feature_count > _MOST_DENSE_FEATURES_PER_VALUE * values

        scalars = [(at, column) for at, column in enumerate(columns) if isinstance(column, Scalar)]
        self._entries = sum(min(column.feature_count, _MOST_ENTRIES) for _, column in scalars)
        parameters = [column.parameters() for _, column in scalars]
        offsets = pairwise([0, *accumulate(map(len, parameters))])
        steps = [(at, _KIND_NUMBERS[type(c)], ends[at], *next(offsets)) for at, c in scalars]
        fixed = np.array(steps, np.int64).reshape(-1, 5), np.array([*chain(*parameters)], np.float64)
        rows, markers = np.empty((0, 0)), np.array(self._missing.numbers, np.float64)
        self.encode = bind(_encode, (*fixed, markers), rows, False, rows, _NO_INDEXES, _NO_INDEXES, _NO_COUNTS)

    def notation(self) -> Notation:
        """For the cells of one call."""
        notation = Notation(self._missing)
        notation.usual_decimal = self._decimal
        return notation

    def from_cells(
        self, columns: Sequence[Cells], statistics: InputStatistics | None, notation: Notation | None = None
    ) -> Features:
        is_call, raw = notation is None, np.zeros((len(columns[0]), len(columns)))
        notation = notation or self.notation()
        for at, (column, cells) in enumerate(zip(self.columns, columns, strict=True)):
            if is_call and isinstance(column, Category) and cells.typed is None:
                with suppress(TypeError, ValueError):  # `read` says which cell is faulty.
                    raw[:, at] = np.fromiter(map(self._readers[at], cells.values()), np.float64, len(cells))
                    continue
            if isinstance(column, Scalar):
                raw[:, at] = column.read(cells, notation)
        blocks = [columns[at] for at, _ in self._blocks]
        return self._with_blocks(self.from_numbers(raw, statistics), blocks, notation.missing, statistics)

    def from_rows(self, rows: Sequence[Sequence[Any]], statistics: InputStatistics | None) -> Features:
        """Each row must have one cell for each column."""
        try:
            raw = np.array(self._read(list(chain.from_iterable(rows))), np.float64)
        except (TypeError, ValueError, OverflowError):
            return self.from_cells([self._column(rows, at) for at in range(len(self.columns))], statistics)
        features = self.from_numbers(raw.reshape(len(rows), len(self.columns)), statistics)
        if not self._blocks:
            return features
        blocks = [self._column(rows, at) for at, _ in self._blocks]
        return self._with_blocks(features, blocks, self._missing, statistics)

    def from_numbers(self, raw: Doubles, statistics: InputStatistics | None, nan_is_missing: bool = True) -> Features:
        """The scalar columns' features. `raw` is what they have read, as C-ordered float64 rows."""
        places = starts = _NO_INDEXES
        if self._is_sparse:
            room = 1 + len(raw) * self._entries
            values, places, starts = np.empty((1, room)), np.empty(room, np.int64), np.zeros(len(raw) + 1, np.int64)
        else:
            values = np.zeros((len(raw), self.feature_count))
        counts = _NO_COUNTS if statistics is None or statistics.by_column is None else statistics.by_column
        unusable, filled, unseen, out_of_range = self.encode(raw, nan_is_missing, values, places, starts, counts)
        if unusable >= 0:
            row, at = divmod(unusable, raw.shape[1])
            raise CellError(row, self.columns[at].name, unusable_number(raw[row, at], nan_is_missing))
        if statistics is not None:
            statistics.filled += filled
            statistics.unseen += unseen
            statistics.out_of_range += out_of_range
            markers = self._missing.numbers
            statistics.values = np.where(np.isin(raw, markers), math.nan, raw) if markers else raw
        return Csr(starts, places[: starts[-1]], values[0, : starts[-1]]) if self._is_sparse else values

    def _read(self, cells: list[Any]) -> list[Any]:
        """The cells of whole rows, end to end, as numbers. In many rows, plain numbers skip their reader."""
        width = len(self.columns)
        if len(cells) < _MANY_ROWS * width:
            return list(map(call, cycle(self._readers), cells))
        for at, (column, reader) in enumerate(zip(self.columns, self._readers, strict=True)):
            part = cells[at::width]
            if not (column.takes_numbers and PLAIN_TYPES.issuperset(map(type, part))):
                cells[at::width] = map(reader, part)
        return cells

    def _column(self, rows: Sequence[Sequence[Any]], at: int) -> Cells:
        return Cells.of(self.columns[at].name, [row[at] for row in rows])

    def _with_blocks(
        self, features: Features, blocks: Sequence[Cells], missing: Missing, statistics: InputStatistics | None
    ) -> Features:
        parts = []
        for (at, column), cells in zip(self._blocks, blocks, strict=True):
            span = self.spans[at]
            block, filled = column.encode(cells, missing, span.start)
            if isinstance(block, Csr):
                parts.append(block)
            elif isinstance(features, Csr):
                parts.append(Csr(np.arange(len(block) + 1) * len(span), np.tile(span, len(block)), block.ravel()))
            else:
                features[:, span.start : span.stop] = block
            if statistics is not None and statistics.values is not None:
                statistics.values[:, at] = _sizes(cells, block)
            if statistics is not None and filled:
                statistics.filled += filled
                if statistics.by_column is not None:
                    statistics.by_column[FILLED, at] += filled
        return reduce(merged, parts, features) if isinstance(features, Csr) else features


def _sizes(cells: Cells, block: Features) -> Any:
    """One number for each cell of many values: a text's length, or a vector's distance from the training mean."""
    if isinstance(block, Csr):
        return [len(cell) if isinstance(cell, str | bytes) else 0 for cell in cells.values()]
    return np.hypot.reduce(block, axis=1)


def unusable_number(value: float, nan_is_missing: bool) -> str:
    """Why a value gave no finite feature."""
    if math.isnan(value) and nan_is_missing:
        return "the value is missing (null or NaN); expected a finite number, since this model fills none"
    if math.isfinite(value):
        return f"{value:g} is too large to scale"
    return f"expected a finite number, but got {'NaN' if math.isnan(value) else 'infinity'}"


@compiled
def _encode(
    bound: Any, raw: Doubles, nan_is_missing: bool, values: Doubles, places: Indexes, starts: Indexes, counts: Indexes
) -> tuple[int, int, int, int]:
    """Fill a `FeatureRow` for each row, and `counts` unless it is empty. Dense `values` must be zeros.

    Returns the flat position of the first unusable value, or else −1; and the counts of filled values, unseen
    categories and rows outside the training range.
    """
    return _encode_rows(constants(bound), raw, nan_is_missing, values, places, starts, counts)


@helper
def _encode_rows(
    fixed: Any, raw: Doubles, nan_is_missing: bool, values: Doubles, places: Indexes, starts: Indexes, counts: Indexes
) -> tuple[int, int, int, int]:
    """A helper keeps no reference counts, which would cost more than a cell's arithmetic."""
    steps, every_parameter, markers = fixed
    filled = unseen = rows_outside = 0
    for row in range(raw.shape[0]):
        out, is_outside = FeatureRow(values, places, starts, row), False
        if len(places):
            starts[row + 1] = starts[row]
        for step in range(len(steps)):
            at, kind, first = steps[step, 0], steps[step, 1], steps[step, 2]
            parameters, value = every_parameter[steps[step, 3] : steps[step, 4]], raw[row, at]
            is_refused = math.isnan(value) and not nan_is_missing
            for marker in range(len(markers) if kind <= _FLAG else 0):
                value = math.nan if value == markers[marker] else value
            if kind == _NUMBER:
                status = encode_number(parameters, value, out, first)
            elif kind == _FLAG:
                status = encode_flag(parameters, value, out, first)
            elif kind == _CATEGORY:
                status = encode_category(parameters, value, out, first)
            else:
                status = encode_date(parameters, value, out, first)
            if status == UNUSABLE or is_refused:
                return row * raw.shape[1] + at, 0, 0, 0
            filled += status == FILLED
            unseen += status == UNKNOWN
            is_outside |= FAR <= status <= OUTSIDE
            if status < len(counts):
                counts[status, at] += 1
        rows_outside += is_outside
    return -1, filled, unseen, rows_outside
