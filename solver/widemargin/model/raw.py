"""Callers' rows, columns and frames as one raw matrix: a column for each of the schema's, and NaN where missing."""

import struct
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import starmap
from operator import itemgetter
from typing import Any

import msgspec
import numpy as np
from scipy.sparse import csr_array

from widemargin.errors import InputError
from widemargin.kernels.matrix import Doubles, Matrix
from widemargin.model.cells import CellReader
from widemargin.model.schema import MOST_FEATURES, Schema, shown
from widemargin.model.spelling import missing_words


class _Numbers(msgspec.Struct, array_like=True):
    """Converting to this refuses booleans, which `struct.pack` would take for 0 and 1."""

    rows: list[list[float]]


class RawReader:
    """`typed` is JSON's rule throughout: see `CellReader`. Every matrix returned is new, and free to be changed."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        missing = missing_words(schema.missing)
        self._numeric = CellReader((), missing)
        self._by_name = itemgetter(*schema.names) if len(schema.names) > 1 else None
        self.categorical = {
            position: CellReader(column.categories, missing)
            for position, column in enumerate(schema.columns)
            if column.categories
        }

    def plain_rows(self, rows: Sequence[Any]) -> Doubles | None:
        """The quick way, for rows that hold nothing but the model's numbers. None for any others."""
        schema = self._schema
        if self.categorical:
            return None
        try:
            if self._by_name and type(rows[0]) is dict:
                rows = list(map(self._by_name, rows))
            checked = msgspec.convert((rows,), _Numbers).rows
            packed = bytearray().join(starmap(struct.Struct(f"{schema.width}d").pack, checked))
        except (msgspec.ValidationError, struct.error, LookupError, TypeError, OverflowError):
            return None
        return np.ndarray((len(rows), schema.width), np.float64, packed)

    def rows(self, rows: Sequence[Any], typed: bool) -> Matrix:
        """Positional lists, dicts by name or, where columns have no names, sparse dicts by index."""
        if not self._schema.columns and any(isinstance(row, Mapping) for row in rows):
            return self._sparse_rows(rows, typed)
        lists = [self._positional(number, row) for number, row in enumerate(rows)]
        columns = [self._values(position, values, typed) for position, values in enumerate(zip(*lists, strict=True))]
        return np.array(columns, np.float64, order="F").T.reshape(len(rows), self._schema.width)

    def columns(self, columns: Sequence[Any], typed: bool) -> Doubles:
        """One array or list for each of the schema's columns."""
        arrays = [np.asarray(column, None if hasattr(column, "dtype") else object) for column in columns]
        count = arrays[0].size
        for position, array in enumerate(arrays):
            if array.shape not in ((count,), (count, 1)):
                name = self._schema.name(position)
                raise InputError(f"column {name!r}: expected shape [{count}], but got {list(array.shape)}")
        raw = np.empty((count, len(arrays)))
        for position, array in enumerate(arrays):
            is_plain = array.dtype.kind in ("iuf" if typed else "iufb") and position not in self.categorical
            if is_plain and not (typed and np.isnan(array).any()):
                raw[:, position] = array.ravel()
            elif array.dtype.kind in "mM":
                raise InputError(f"column {self._schema.name(position)!r} holds dates or times, which are not numbers")
            else:
                raw[:, position] = self._values(position, array.ravel().tolist(), typed)
        return raw

    def frame(self, frame: Any) -> Doubles:
        """A data frame, by name. pandas numbers unnamed columns from 0, and those are taken by position."""
        schema, labels = self._schema, list(getattr(frame, "column_names", frame.columns))
        names: Sequence[str] = list(map(str, labels))
        is_counted = all(isinstance(label, int) for label in labels)
        if is_counted and not schema.is_numbered:
            is_counted = labels == list(range(len(labels))) and "0" not in (schema.file_columns or schema.names)
        if is_counted or not schema.goes_by_name(names):
            names = schema.names_without_header(len(labels))
        return self.columns([frame[labels[found]] for found in schema.locate(names)], typed=False)

    def _positional(self, number: int, row: Any) -> Sequence[Any]:
        schema = self._schema
        if isinstance(row, Mapping):
            with suppress(KeyError):
                return list(map(dict(row).__getitem__, schema.names))
            try:
                return list(map(list(row.values()).__getitem__, schema.locate(list(map(str, row)))))
            except InputError as error:
                raise InputError(f"row {number}: {error}") from None
        if not (isinstance(row, list | tuple) or np.ndim(row) == 1):
            raise InputError(f"row {number}: expected a list of {schema.width} values or an object, not {shown(row)}")
        if len(row) != schema.width:
            raise InputError(f"row {number}: expected {schema.width} values, but got {len(row)}")
        return list(row)

    def _values(self, position: int, values: Sequence[Any], typed: bool) -> list[float]:
        vocabulary = self.categorical.get(position, self._numeric).vocabulary
        known = vocabulary.exact if vocabulary else {}
        numbers = []
        for row, value in enumerate(values):
            kind = type(value)
            if kind is str and value in known:
                numbers.append(known[value])
            elif not known and ((kind is float and value == value) or (kind is int and abs(value) < 2**63)):
                numbers.append(value)
            else:
                numbers.append(self._cell(row, position, value, typed))
        return numbers

    def _cell(self, row: int, position: int, value: Any, typed: bool) -> float:
        try:
            return self.categorical.get(position, self._numeric).read(value, typed)
        except InputError as error:
            raise InputError(f"{self._schema.place(row, position)}: {error}") from None

    def _sparse_rows(self, rows: Sequence[Any], typed: bool) -> Matrix:
        starts, positions, values = [0], [], []
        for number, row in enumerate(rows):
            if isinstance(row, Mapping):
                entries = {self._position(number, index): value for index, value in row.items()}
                if len(entries) < len(row):
                    raise InputError(f"row {number}: an index is given twice")
            else:
                entries = dict(enumerate(self._positional(number, row)))
            for position, value in sorted(entries.items()):
                is_plain = type(value) is float or (type(value) is int and abs(value) < 2**63)
                if value := value if is_plain else self._cell(number, position, value, typed):
                    positions.append(position)
                    values.append(value)
            starts.append(len(values))
        width = max(self._schema.width, 1 + max(positions, default=0))
        return csr_array((np.array(values, np.float64), np.array(positions, np.int64), starts), (len(rows), width))

    def _position(self, row: int, index: Any) -> int:
        schema, text = self._schema, str(index)
        count = MOST_FEATURES if schema.source == "sparse" else schema.width
        if text.isdecimal() and len(text) < 12 and 0 <= (position := int(text) - schema.index_base) < count:
            return position
        span = f"{schema.index_base} to {count - 1 + schema.index_base}"
        raise InputError(f"row {row}: expected a feature index from {span}, but got {shown(index)}")
