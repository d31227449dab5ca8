"""Where a table in a text file or a sheet begins: titles above it, and whether it has a header."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from widemargin.columns.category import Category
from widemargin.columns.spelling import UNREADABLE, Missing, lone_number
from widemargin.columns.times import date_readings
from widemargin.errors import InputError
from widemargin.io.source import Source
from widemargin.model.schema import Header, Schema

type Row = Sequence[str]

SAMPLE_ROWS = 500

_ORANGE_TYPES = {"c", "d", "s", "t", "continuous", "discrete", "string", "text", "time", "basket"}
_ORANGE_ROLES = {"", "c", "m", "i", "w", "class", "meta", "ignore", "weight"}
_SAMPLE_CELLS = 1000
_FEWEST_SAMPLE_ROWS = 5


class Layout(NamedTuple):
    titles: int
    """The rows above the table."""
    header: list[str] | None
    width: int


class Surveyor:
    """Judges a file's first rows. With a model's schema, its names and categories are evidence too."""

    def __init__(self, source: Source, schema: Schema | None) -> None:
        self._path, self._header, self._missing = source.path, source.options.header, Missing(source.options.missing)
        columns = schema.columns if schema else ()
        self._categories = {word for column in columns if isinstance(column, Category) for word in column.categories}
        self._names = [column.name for column in columns if schema and not schema.is_numbered]

    def layout(self, rows: Sequence[Row]) -> Layout:
        lengths = Counter(len(row) for row in rows if any(row))
        width = max(lengths, key=lambda length: (lengths[length], length), default=1)
        # A spreadsheet pads every row to the widest, so a row is judged by the cells that rows usually fill.
        filled = sorted(_used_length(row) for row in rows if any(row))
        usual = min(width, filled[len(filled) * 3 // 4]) if filled else width
        titles = next((count for count, row in enumerate(rows) if not self._may_be_title(row, width, usual)), 0)
        body = [row for row in rows[titles:] if len(row) == width and any(row)]
        first = rows[titles]
        has_header = self._is_header(first, body[1:] if len(first) == width else body)
        if self._header is not False and not has_header and titles and self._is_names(rows[titles - 1], width, body):
            titles, has_header = titles - 1, True
        if has_header if self._header is None else self._header:
            self._refuse_orange(rows[titles + 1 : titles + 3])
            return Layout(titles, self._aligned(rows[titles], width, body), width)
        # With no header under it, a full row may be data with gaps.
        is_data = (len(row) == width and row[0][:1] != "#" and not self._is_alone(row, body) for row in rows[:titles])
        return Layout(next((count for count, found in enumerate(is_data) if found), titles), None, width)

    def _is_word(self, cell: str) -> bool:
        return not _is_value(cell) and cell not in self._missing

    def _may_be_title(self, row: Row, width: int, usual: int) -> bool:
        filled = [cell for cell in row if cell]
        if not filled:
            return width > 1 or bool(self._header)
        if len(row) == 1 and width > 2:
            return True
        if not self._is_word(filled[0]) or self._has_model_names(row) or filled[0] in self._categories:
            return False
        if len(row) != width and _used_length(row) != width:
            return len(filled) <= 2 or sum(map(self._is_word, filled)) > len(filled) / 2
        return (usual > 1 and len(filled) == 1 and bool(row[0])) or (usual >= 4 and len(filled) <= 2)

    def _is_alone(self, row: Row, body: Sequence[Row]) -> bool:
        """Whether a row has nothing but a word above a column of numbers."""
        return _used_length(row) == 1 and not any(self._is_word(other[0]) for other in body)

    def _has_model_names(self, row: Row) -> bool:
        header = Header(row)
        found = [name for name in self._names if name in header]
        has_all = 0 < len(found) == len(self._names)
        return has_all or sum(lone_number(name) is None for name in found) > len(self._names) / 2

    def _is_header(self, first: Row, body: Sequence[Row]) -> bool:
        if self._has_model_names(first):
            return True
        if self._categories.intersection(first):
            return False
        if not body:
            return not self._categories and all(self._is_word(cell) for cell in first if cell)
        columns = list(zip(first[: _used_length(first) or 1], zip(*body, strict=True), strict=False))
        depth = _FEWEST_SAMPLE_ROWS + _SAMPLE_CELLS // len(first)
        above_numbers = [top for top, cells in columns if self._is_numeric(cells[:depth])]
        words = sum(map(self._is_word, above_numbers))
        numbers = [number for top in above_numbers if (number := lone_number(top)) is not None]
        if not (words or numbers):
            return sum(top not in cells and self._is_word(top) for top, cells in columns) > 0.8 * len(columns)
        if words > len(numbers):
            return True
        # Rising numbers may be names too: years, wavelengths, or the 0, 1, 2, … that pandas writes.
        has_name = words > 0 or any(self._is_word(top) and _stands_out(top, cells) for top, cells in columns)
        if numbers == list(range(len(numbers))) and len(numbers) + words >= 2 and "0" in first:
            is_unlike = len(body) >= 10 and not any(row[list(first).index("0")].isdecimal() for row in body)
            return has_name or is_unlike or not first[0] or len(numbers) >= 8
        return has_name and _is_series(numbers)

    def _is_numeric(self, cells: Sequence[str]) -> bool:
        return sum(map(_is_value, cells)) > sum(map(self._is_word, cells))

    def _is_names(self, row: Row, width: int, body: Sequence[Row]) -> bool:
        """Whether a row that could be a title, but is just above rows of data, is a header that lacks some names."""
        if len(row) != width:
            return _used_length(row) > max(1, width / 2) and not row[0].startswith("#")
        tops = [(top, {other[at] for other in body}) for at, top in enumerate(row) if top]
        return len(tops) > 1 and all(self._is_word(top) and top not in cells and top[-1] != ":" for top, cells in tops)

    def _aligned(self, header: Row, width: int, body: Sequence[Row]) -> list[str]:
        """A header one name short is over rows that end in a delimiter, or that begin with a name as R writes them."""
        is_one_short = len(header) == width - 1
        if is_one_short and not any(row[-1] for row in body):
            return [*header, ""]
        if is_one_short and width > 2 and (self._header or len({row[0] for row in body}) == len(body)):
            return ["", *header]
        if len(header) < width or _used_length(header) > width:
            fix = "check `delimiter` and `decimal`"
            if is_one_short and width > 2:
                fix = "add the missing name, or pass `header=True` to skip a first column that only labels the rows"
            raise InputError(
                f"{self._path}: its header has {len(header)} names, but its rows have {width} cells; {fix}"
            )
        return list(header[:width])

    def _refuse_orange(self, rows: Sequence[Row]) -> None:
        if len(rows) == 2 and _ORANGE_ROLES.issuperset(rows[1]) and _ORANGE_TYPES.intersection(rows[0]):
            is_typed = all(cell in _ORANGE_TYPES or " " in cell or not cell for cell in rows[0])
            if is_typed and ("" in rows[1] or any(len(cell) > 1 for cell in rows[1])):
                problem = "the two rows under its header are Orange's column types and roles, not data"
                raise InputError(f"{self._path}: {problem}; delete those rows")


def _is_value(cell: str) -> bool:
    """Whether a cell is a number or a date, which a column's name seldom is."""
    return lone_number(cell) is not None or date_readings(cell) != UNREADABLE


def _used_length(row: Row) -> int:
    return max((position + 1 for position, cell in enumerate(row) if cell), default=0)


def _is_series(numbers: Sequence[float]) -> bool:
    """Whether numbers rise too regularly to be a row of data: the fewer they are, the more regular they must be."""
    steps = {b - a for a, b in pairwise(numbers)}
    if min(steps, default=0) <= 0:
        return False
    is_even = len(steps) == 1 and not any(number % 1 for number in numbers)
    return len(numbers) >= 8 or (is_even and (len(numbers) >= 3 or (steps == {1} and numbers[0] >= 1000)))


def _stands_out(top: str, cells: Sequence[str]) -> bool:
    return top not in cells and len(set(cells)) <= len(cells) / 4
