"""One column of raw cells, as every reader hands it over."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from widemargin.columns.spelling import spelled
from widemargin.errors import InputError
from widemargin.kernels.matrix import Doubles, Indexes

PLAIN_TYPES = frozenset({float, int, bool, type(None)})
"""What NumPy turns into the right float by itself."""


class CellError(InputError):
    """A cell that cannot be read. Its row counts from 0; a file's reader replaces that with the line."""

    def __init__(self, row: int, column: str | int, problem: str) -> None:
        super().__init__(row, column, problem)
        self.row, self.column, self.problem = row, column, problem

    def __str__(self) -> str:
        return f"row {self.row}, column {self.column!r}: {self.problem}"


class Words(NamedTuple):
    words: list[str]
    """The distinct cells as text. A null is empty."""
    codes: Indexes
    """Each row's position in `words`."""

    @property
    def counts(self) -> Indexes:
        return np.bincount(self.codes, minlength=len(self.words))

    @property
    def first_rows(self) -> Indexes:
        return np.unique(self.codes, return_index=True)[1]


class Cells:
    """An array of numbers, times or Python objects, with one entry for each row."""

    def __init__(self, name: str | int, array: NDArray[Any], declared: Literal["text", "category"] | None = None):
        self.name, self.declared = name, declared
        """`declared` is what a typed source, such as Parquet or a data frame, says that the column holds."""
        self._array = array.astype(f"{array.dtype.kind}8[us]", copy=False) if array.dtype.kind in "mM" else array

    @classmethod
    def of(cls, name: str | int, values: Any) -> "Cells":
        """From a list, an array, or a column of a data frame."""
        if isinstance(values, np.ma.MaskedArray):
            values = values.tolist()
        if isinstance(values, list | tuple):
            return Cells(name, np.fromiter(values, object, len(values)))
        if isinstance(dtype := getattr(values, "dtype", None), np.dtype) and dtype.kind != "O":
            return Cells(name, np.asarray(getattr(values, "values", values)))
        kind = str(getattr(values, "type", "") if dtype is None else dtype).lower()
        is_category = kind.startswith(("categor", "enum", "dictionary"))
        is_text = kind.startswith(("str", "object", "large_string"))
        array = np.asarray(values.array if hasattr(values, "iloc") else values)
        return Cells(name, array, "category" if is_category else "text" if is_text else None)

    def __len__(self) -> int:
        return len(self._array)

    @property
    def typed(self) -> NDArray[Any] | None:
        """The cells, if they are an array of numbers, booleans or times."""
        return self._array if self._array.dtype.kind in "fiubmM" else None

    def take(self, rows: Indexes | slice) -> Self:
        return type(self)(self.name, self._array[rows], self.declared)

    def values(self) -> list[Any]:
        values: list[Any] = self._array.tolist()
        return values

    def distinct(self) -> tuple[list[Any], Indexes]:
        """Values that need reading only once, and each row's position among them."""
        if self.typed is not None and self.typed.ndim == 1:
            unique, codes = np.unique(self.typed, return_inverse=True)
            return unique.tolist(), codes
        values = self.values()
        if not {bool, np.bool_} & (types := set(map(type, values))) or not {int, float} & types:  # True equals 1.
            with suppress(TypeError):
                return coded(values)
        return values, np.arange(len(values))

    def plain_numbers(self) -> tuple[Doubles, Indexes]:
        """The `Readings` that need no parsing in Python, as 2 × rows; and the other rows, which are left as NaN."""
        array = self._array
        if array.ndim == 1 and (array.dtype.kind in "fiub" or PLAIN_TYPES.issuperset(map(type, array))):
            with suppress(OverflowError):
                return np.array([array, array], np.float64), np.empty(0, np.int64)
        return np.full((2, len(array)), math.nan), np.arange(len(array))

    def may_hold_codes(self) -> bool:
        """False if it is known at a glance that no cell is digits whose spelling matters, as 007's does."""
        return self.typed is None

    def is_empty(self) -> NDArray[np.bool_]:
        """Whether each cell holds nothing at all, not even a word for "missing"."""
        if self.typed is not None and self.typed.ndim == 1:
            return np.asarray(self.typed != self.typed)
        values, codes = self.distinct()
        return np.array([not (is_compound(value) or spelled(value)) for value in values], bool)[codes]

    def parsed[Value](self, parse: Callable[[Any], Value]) -> tuple[list[Value], Indexes]:
        """`distinct`, with each value parsed. An InputError is placed at the first row that has the value."""
        values, codes = self.distinct()
        results = []
        try:
            for value in values:
                results.append(parse(value))
        except InputError as error:
            raise self.error(codes == len(results), str(error)) from None
        return results, codes

    def words(self) -> Words:
        texts, codes = self.parsed(spelled)
        words, merged = coded(texts)
        return Words(words, merged[codes])

    def first(self, is_wanted: ArrayLike) -> Any:
        row = int(np.argmax(is_wanted))
        return self.take(slice(row, row + 1)).values()[0]

    def error(self, is_faulty: ArrayLike, problem: str) -> CellError:
        return CellError(int(np.argmax(is_faulty)), self.name, problem)


def coded[Value](values: Sequence[Value]) -> tuple[list[Value], Indexes]:
    """The distinct values in order of appearance, and each value's position among them."""
    positions = {value: position for position, value in enumerate(dict.fromkeys(values))}
    return list(positions), np.fromiter(map(positions.__getitem__, values), np.int64, len(values))


def frame_labels(frame: Any) -> list[Any]:
    """The column labels of a pandas, polars or Arrow frame."""
    labels: list[Any] = (
        frame.columns.tolist() if hasattr(frame, "iloc") else list(getattr(frame, "column_names", frame.columns))
    )
    return labels


def is_compound(cell: Any) -> bool:
    return isinstance(cell, list | tuple | dict) or (type(cell) is np.ndarray and cell.ndim > 0)
