"""CSV, TSV and the like. DuckDB finds the dialect and splits the cells."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path

import duckdb

from widemargin.data.engine import connection, joined_rows
from widemargin.data.layout import Surveyor, column_names
from widemargin.data.options import ReadOptions
from widemargin.data.records import Record, Records
from widemargin.data.source import Source
from widemargin.data.table import SEPARATOR, Style
from widemargin.errors import InputError
from widemargin.model.schema import Schema, shown

MOST_COLUMNS = 100_000
_FEWEST_SAMPLE_LINES, _MOST_SAMPLE_LINES, _SAMPLE_CHARACTERS = 20, 500, 1 << 16
_BLANK_LINE = re.compile(r"^\n", re.MULTILINE)
_USUAL_DELIMITERS = ",;\t|"
_SPARE_COLUMNS = 4
_BYTES_PER_COLUMN = 1 << 18


@contextmanager
def open_delimited(source: Source, schema: Schema | None) -> Iterator[Records]:
    options, local = source.options, source.scratch_file("data.csv")
    longest = line_count = 0
    with local.open("w", encoding="utf-8", newline="") as copy:
        for block in source.blocks():  # DuckDB skips an empty line unseen. With a space on it, it can be counted.
            copy.write(_BLANK_LINE.sub(" \n", block) if block[0] == "\n" or "\n\n" in block else block)
            longest, line_count = max(longest, len(block)), line_count + block.count("\n")
    with local.open(encoding="utf-8", newline="\n") as copy:
        lines = [*islice(copy, _FEWEST_SAMPLE_LINES), *copy.readlines(_SAMPLE_CHARACTERS)][:_MOST_SAMPLE_LINES]
    delimiter = options.separator or _overlooked_delimiter([line for line in lines if line.strip()], options)
    if max(line.count(mark) for line in lines for mark in delimiter or _USUAL_DELIMITERS) >= MOST_COLUMNS:
        raise InputError(f"{source.path} has over {MOST_COLUMNS:,} columns, the limit for a table")
    with connection(source.path, local) as database:
        delimiter, quote, escape = _dialect(database, local, lines, delimiter, longest)
        room = max(line.count(delimiter) for line in lines) + _SPARE_COLUMNS
        # Without a limit, DuckDB keeps all of the file that it has read.
        database.execute(f"SET memory_limit = '{16 * _longest_row(longest) + _BYTES_PER_COLUMN * room} bytes'")
        cells = [f"c{position}" for position in range(room)]
        # A short row is padded with NULL, which joining leaves out. Between spaces, so is an empty cell.
        reader = f"""read_csv(?, auto_detect = false, header = false, parallel = false, null_padding = true,
            delim = {_text(delimiter)}, quote = {_text(quote)}, escape = {_text(escape)}, new_line = '\\n',
            nullstr = {_text("" if delimiter == " " else SEPARATOR)}, allow_quoted_nulls = false, comment = '',
            {_sizes(longest)}, columns = {dict.fromkeys(cells, "VARCHAR")})"""
        records = _numbered(joined_rows(database, cells, reader, local), line_count, source.path)
        sample = list(islice(records, len(lines)))
        rows = [[cell.strip() for cell in row.split(SEPARATOR)] for _, row in sample]
        try:
            titles, header, width = Surveyor(options.header, options.missing, schema).layout(rows or [[""]])
        except InputError as error:
            raise InputError(f"{source.path}: {error}; check --delimiter and --decimal") from None
        names = column_names(header) if header else [str(position + 1) for position in range(width)]
        above = [line for line, row in sample[:titles] if row.replace(SEPARATOR, "").strip()]
        notes = [f"skipped line {', '.join(map(str, above))} above the table"] if above else []
        rest = chain(sample[titles + bool(header) :], records)
        style = Style(source.path, "line", options.missing, options.decimal, is_comma_separated=delimiter == ",")
        body = _regular(rest, len(names), sample[titles][1] if header else None, source.path, delimiter)
        yield Records(style, names, body, bool(header), notes)


def _text(character: str) -> str:
    return f"chr({ord(character)})" if character else "''"


def _longest_row(longest_block: int) -> int:
    """In bytes. A character takes at most four, and a quoted cell may run on over many lines."""
    return 4 * longest_block + (1 << 21)


def _sizes(longest_block: int) -> str:
    return f"max_line_size = {_longest_row(longest_block)}, buffer_size = {2 * _longest_row(longest_block)}"


def _dialect(
    database: duckdb.DuckDBPyConnection, local: Path, lines: list[str], delimiter: str | None, longest: int
) -> tuple[str, str, str]:
    """The delimiter, quote and escape characters."""
    given = f", delim = {_text(delimiter)}" if delimiter else ""
    query = f"""SELECT Delimiter, Quote, Escape FROM sniff_csv(?, header = false, all_varchar = true, comment = '',
        null_padding = true, parallel = false, sample_size = {len(lines) + 1}, {_sizes(longest)}{given})"""
    try:
        found, quote, escape = database.execute(query, [str(local)]).fetchall()[0]
    except duckdb.InvalidInputException:  # No dialect fits. Reading with the likeliest one says where the fault is.
        found, quote, escape = max(_USUAL_DELIMITERS, key="".join(lines).count), "", ""
    if found == "\t" and quote not in "\"'" and any('"' in line for line in lines):
        return found, "", ""  # TSV need not have quoting.
    # Quotes may first appear after the rows that were sampled, and apostrophes on different lines are not a pair.
    quote = "'" if quote == "'" and not any(line.count("'") % 2 for line in lines) else '"'
    return delimiter or found, quote, escape if escape == "\\" else quote


def _overlooked_delimiter(lines: list[str], options: ReadOptions) -> str | None:
    """DuckDB prefers commas, even decimal ones and those within text, and never tries spaces."""
    for delimiter in "\t;|":
        if _is_even(lines, delimiter) and not _is_even(lines, ","):
            return delimiter
    lines = lines[-_FEWEST_SAMPLE_LINES:]  # Below any title.
    text = "".join(lines)
    if not re.search(r"(?<!\d),|,(?!\d)", text):
        for delimiter in "\t;|":
            if all(delimiter in line for line in lines):
                return delimiter
        if options.decimal == "," and all(line.count(",") <= 1 and " " not in line.strip() for line in lines):
            return ";"  # There is one column.
    counts = {len(line.split()) for line in lines[len(lines) // 2 :]}
    is_spaced = len(counts) == 1 and counts != {1} and re.search(r"(?<!\S)[-+.\d]+(?!\S)", text)
    return " " if is_spaced and not set(_USUAL_DELIMITERS) & set(text) else None


def _is_even(lines: list[str], delimiter: str) -> bool:
    counts = {re.sub('"[^"]*"', "", line).count(delimiter) for line in lines}
    return len(counts) == 1 and counts != {0}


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
                raise InputError(f"{path}, line {line}: expected {width} cells, but found {found}; check --delimiter")
            row = SEPARATOR.join(cells[:width])
        if row != header or not any(map(str.isalpha, row)) or width == 1:
            yield line, row
