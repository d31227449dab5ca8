"""CSV, TSV and the like. DuckDB finds the dialect and splits the cells."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import duckdb

from widemargin.columns.notation import COMMA
from widemargin.errors import InputError
from widemargin.io.dialect import USUAL_DELIMITERS, Dialect, known_delimiter, sniff, sql_character
from widemargin.io.engine import connection, fetched_rows
from widemargin.io.layout import SAMPLE_ROWS, Surveyor
from widemargin.io.source import Source
from widemargin.io.table import Origin, Table, TableFile, column_names, grouped, numbered_names
from widemargin.io.written import SEPARATOR, written_table
from widemargin.model.schema import Header, Schema
from widemargin.text import shown

type Record = tuple[int, str]
"""A line number, and a row's cells joined by SEPARATOR."""

MOST_COLUMNS = 100_000

_NO_DELIMITER = "\x1e"
_FEWEST_SAMPLE_LINES, _SAMPLE_CHARACTERS = 20, 1 << 16
_BLANK_LINE = re.compile(r"^\n", re.MULTILINE)
_SPARE_COLUMNS = 4
_BYTES_PER_COLUMN = 1 << 18


class _Copy(NamedTuple):
    """The file as plain UTF-8 with line feeds."""

    path: Path
    first_lines: list[str]
    line_count: int
    longest_row: int
    """A bound, in bytes."""
    quotes_na: bool

    @property
    def settings(self) -> str:
        """A short row is padded with NULL, which joining leaves out, so each row keeps its own number of cells."""
        sizes = f"max_line_size = {self.longest_row}, buffer_size = {2 * self.longest_row}"
        return f"header = false, all_varchar = true, comment = '', null_padding = true, parallel = false, {sizes}"


@contextmanager
def open_delimited(source: Source, schema: Schema | None) -> Iterator[TableFile]:
    options, path, copy = source.options, source.path, _copied(source)
    known = known_delimiter(copy.first_lines, options)
    is_lone_text = schema and schema.width == 1 and [column.role for column in schema.columns] == ["text"]
    if (
        schema
        and is_lone_text
        and not options.delimiter
        and schema.names[0] in Header([copy.first_lines[0].strip('"\n')])
    ):
        known = _NO_DELIMITER
    if known == " " and "\t" in "".join(copy.first_lines):
        copy = _copied(source, tab=" ")
    if max(line.count(mark) for line in copy.first_lines for mark in known or USUAL_DELIMITERS) >= MOST_COLUMNS:
        raise InputError(f"{path} has over {MOST_COLUMNS:,} columns, the limit for a table")
    with connection(path, copy.path) as database:
        dialect = sniff(database, str(copy.path), copy.settings, copy.first_lines, known)
        records = _numbered(_rows(database, copy, dialect), copy.line_count, path)
        sample = list(islice(records, len(copy.first_lines)))
        cells = [[cell.strip() for cell in row.split(SEPARATOR)] for _, row in sample]
        titles, header, width = Surveyor(source, schema).layout(cells or [[""]])
        names = column_names(header) if header else numbered_names(width)
        above = [line for line, row in sample[:titles] if row.replace(SEPARATOR, "").strip()]
        notes = [f"skipped line {', '.join(map(str, above))} above the table"] if above else []
        rest = chain(sample[titles + bool(header) :], records)
        body = _regular(rest, width, sample[titles][1] if header else None, path, dialect.delimiter)
        origin = Origin(path, notation := options.notation())
        notation.marks_text, notation.may_hide_thousands = copy.quotes_na, dialect.delimiter != ","
        notation.decimal.unlikely = COMMA if dialect.delimiter == "," else None

        def batches(size: float) -> Iterator[Table]:
            for lines, rows in grouped(body, size):
                yield written_table(origin, names, lines, SEPARATOR.join([*rows, ""]).encode())

        yield TableFile(origin, names, batches, bool(header), notes, is_delimited=True)


def _copied(source: Source, tab: str = "\t") -> _Copy:
    path, longest_block, line_count, quotes_na = source.scratch_file("data.csv"), 0, 0, False
    with path.open("w+", encoding="utf-8", newline="\n") as copy:
        for block in source.blocks():  # DuckDB skips an empty line unseen. With a space on it, it can be counted.
            block, quotes_na = block.replace("\t", tab), quotes_na or ('"' in block and '"NA"' in block)
            copy.write(_BLANK_LINE.sub(" \n", block) if block[0] == "\n" or "\n\n" in block else block)
            longest_block, line_count = max(longest_block, len(block)), line_count + block.count("\n")
        copy.seek(0)
        lines = [*islice(copy, _FEWEST_SAMPLE_LINES), *copy.readlines(_SAMPLE_CHARACTERS)][:SAMPLE_ROWS]
    # A character takes at most four bytes, and a quoted cell may run on over many lines.
    return _Copy(path, lines, line_count, 4 * longest_block + (1 << 21), quotes_na)


def _rows(database: duckdb.DuckDBPyConnection, copy: _Copy, dialect: Dialect) -> Iterator[str]:
    room = max(line.count(dialect.delimiter) for line in copy.first_lines) + _SPARE_COLUMNS
    # Without a limit, DuckDB keeps all of the file that it has read.
    database.execute(f"SET memory_limit = '{16 * copy.longest_row + _BYTES_PER_COLUMN * room} bytes'")
    columns = {f"c{position}": "VARCHAR" for position in range(room)}
    delimiter, quote, escape = map(sql_character, dialect)
    left_out = sql_character("" if dialect.delimiter == " " else SEPARATOR)  # A run of spaces is one delimiter.
    reader = f"""read_csv(?, {copy.settings}, auto_detect = false, columns = {columns}, new_line = '\\n',
        delim = {delimiter}, quote = {quote}, escape = {escape}, nullstr = {left_out}, allow_quoted_nulls = false)"""
    return fetched_rows(database, f"concat_ws({sql_character(SEPARATOR)}, {', '.join(columns)})", reader, copy.path)


def _numbered(rows: Iterator[str], line_count: int, path: str) -> Iterator[Record]:
    """Each row with the line that it starts on, but for blank lines.

    At a quote that is never closed, DuckDB ends the row and the file without a word. So every line is accounted for,
    and each row is held back until the next one shows that it was whole.
    """
    line, held = 1, None
    for row in rows:
        if held:
            yield held
        held = None if row.isspace() and SEPARATOR not in row else (line, row)
        line += 1 + row.count("\n")
    if line <= line_count:
        raise InputError(f"{path}, line {held[0] if held else line}: a quote is opened and never closed")
    if held:
        yield held


def _regular(records: Iterator[Record], width: int, header: str | None, path: str, delimiter: str) -> Iterator[Record]:
    """Rows of exactly `width` cells. Comments, and the header again where files were joined, are left out."""
    for line, row in records:
        if row.count(SEPARATOR) != width - 1:
            cells = row.split(SEPARATOR)
            if row.startswith("#") or not "".join(cells).strip():
                continue
            if len(cells) < width or "".join(cells[width:]).strip():
                found = f"{len(cells)} in {shown(delimiter.join(cells))}"
                raise InputError(f"{path}, line {line}: expected {width} cells, but found {found}; check `delimiter`")
            row = SEPARATOR.join(cells[:width])
        if row != header or not any(map(str.isalpha, row)) or width == 1:
            yield line, row
