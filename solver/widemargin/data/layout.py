"""Where a delimited file's table begins: titles above it, and whether it has a header."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple, TypeAlias

from widemargin.errors import InputError
from widemargin.model.schema import Header, Schema, folded
from widemargin.model.spelling import missing_words, readings

Row: TypeAlias = Sequence[str]

_BODY_ROWS = 50


class Layout(NamedTuple):
    titles: int
    """The rows above the table."""
    header: list[str] | None
    width: int


class Surveyor:
    """Judges a file's first rows. With a model's schema, its names and categories are evidence too."""

    def __init__(self, header: bool | None, missing: Sequence[str], schema: Schema | None) -> None:
        self._header, self._missing = header, missing_words(missing)
        columns = schema.columns if schema else ()
        self._categories = {word for column in columns for word in column.categories}
        self._names = [column.name for column in columns]

    def layout(self, rows: Sequence[Row]) -> Layout:
        lengths = Counter(len(row) for row in rows if any(row))
        width = max(lengths, key=lambda length: (lengths[length], length), default=1)
        titles = next((count for count, row in enumerate(rows) if not self._may_be_title(row, width)), 0)
        body = [row for row in rows[titles:] if len(row) == width and any(row)]
        first = rows[titles]
        if self._is_header(first, body[1:] if len(first) == width else body):
            return Layout(titles, [*first, *[""] * (width - len(first))][: max(width, _used_length(first))], width)
        above = rows[titles - 1] if titles else []
        if self._header is not False and _used_length(above) > max(1, width / 2):
            if len(above) != width - 1:
                raise InputError(f"its header has {len(above)} names, but its rows have {width} cells")
            # Either each row ends in a delimiter, or begins with a row name as R writes them.
            return Layout(titles - 1, ["", *above] if any(row[-1] for row in body) else [*above, ""], width)
        # With no header under it, a full row may be data with gaps.
        is_data = (len(row) == width and row[0][:1] != "#" and not self._is_alone(row, body) for row in rows[:titles])
        return Layout(next((count for count, found in enumerate(is_data) if found), titles), None, width)

    def _is_word(self, cell: str) -> bool:
        return folded(cell) not in self._missing and not readings(cell)

    def _may_be_title(self, row: Row, width: int) -> bool:
        filled = [cell for cell in row if cell]
        if not filled:
            return width > 1 or bool(self._header)
        if not self._is_word(filled[0]) or self._has_model_names(row) or filled[0] in self._categories:
            return False
        if len(row) != width and _used_length(row) != width:
            return len(filled) <= 2 or sum(map(self._is_word, filled)) > len(filled) / 2
        return (width > 1 and len(filled) == 1 and bool(row[0])) or len(filled) <= min(2, width / 2 - 1)

    def _is_alone(self, row: Row, body: Sequence[Row]) -> bool:
        """Whether a row has nothing but a word above a column of numbers."""
        return _used_length(row) <= 1 and not any(self._is_word(other[0]) for other in body[:_BODY_ROWS])

    def _has_model_names(self, row: Row) -> bool:
        header = Header(row)
        found = [name for name in self._names if name in header and not readings(name)]
        return len(found) > len(self._names) / 2

    def _is_header(self, first: Row, body: Sequence[Row]) -> bool:
        if self._header is not None or self._has_model_names(first):
            return self._header is not False
        if self._categories.intersection(first):
            return False
        if _is_counting(first) and not any(map(_is_counting, body)) and (body or self._names):
            return bool(body) or list(first[: len(self._names)]) == self._names
        if not body:
            return not self._categories and all(self._is_word(cell) for cell in first if cell)
        columns = list(zip(first, zip(*body, strict=True), strict=False))
        above_numbers = [top for top, cells in columns if self._is_numeric(cells[:_BODY_ROWS])]
        words = sum(map(self._is_word, above_numbers))
        numbers = [min(found.values()) for top in above_numbers if (found := readings(top))]
        if words or numbers:  # Rising numbers beside a word are names too, such as years or wavelengths.
            is_named = words or any(self._is_word(top) and _stands_out(top, cells) for top, cells in columns)
            is_rising = len(numbers) > 2 + 5 * (not words) and all(a < b for a, b in pairwise(numbers))
            return words >= len(numbers) or bool(is_named and is_rising)
        return sum(top not in cells and self._is_word(top) for top, cells in columns) > 0.8 * len(columns)

    def _is_numeric(self, cells: Sequence[str]) -> bool:
        return sum(map(bool, map(readings, cells))) > sum(map(self._is_word, cells))


def _used_length(row: Row) -> int:
    return max((position + 1 for position, cell in enumerate(row) if cell), default=0)


def _stands_out(top: str, cells: Sequence[str]) -> bool:
    return top not in cells and len(set(cells)) <= len(cells) / 4


def _is_counting(row: Row) -> bool:
    """Whether a row is 0, 1, 2, … or 1, 2, 3, …, as programs name columns, perhaps beside a few words."""
    numbers = [cell for cell in row if readings(cell)]
    counts = (list(map(str, range(start, start + len(numbers)))) for start in (0, 1))
    return len(numbers) >= 3 and len(numbers) > len(row) / 2 and numbers in counts


def column_names(header: Row) -> list[str]:
    """Blank and repeated names become what pandas would call them, so that a frame of the same file matches."""
    names: dict[str, None] = {}
    repeats: Counter[str] = Counter()
    for position, cell in enumerate(header):
        name = stem = (cell.removeprefix("# ") if position == 0 else cell).strip() or f"Unnamed: {position}"
        while name in names:
            repeats[stem] += 1
            name = f"{stem}.{repeats[stem]}"
        names[name] = None
    return list(names)
