"""One JSON object on each line, or one array of objects. DuckDB splits the objects, and values keep their types."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any

import duckdb
import msgspec

from widemargin.columns.cells import Cells
from widemargin.columns.spelling import alike_names
from widemargin.errors import InputError
from widemargin.io.engine import connection, fetched_rows
from widemargin.io.source import LONGEST_LINE, Source
from widemargin.io.table import Origin, Table, TableFile, column_names, grouped


@contextmanager
def open_json(source: Source) -> Iterator[TableFile]:
    local = source.scratch_file("data.json")
    with local.open("w", encoding="utf-8") as copy:
        copy.writelines(source.blocks())
    with connection(source.path, local) as database, local.open(encoding="utf-8") as text:
        head = text.read(4096).lstrip()
        is_lines = head.startswith("{") and not head.startswith("{\n")
        reader = f"""read_json_objects(?, format = '{"newline_delimited" if is_lines else "auto"}',
            maximum_object_size = {LONGEST_LINE}, hive_partitioning = false)"""
        numbered = f"SELECT json_keys(json) AS names, row_number() OVER () AS position FROM {reader}"
        origin = Origin(source.path, source.options.notation(), "line" if is_lines else "row")
        text.seek(0)
        try:
            query = f"SELECT names FROM ({numbered}) GROUP BY names ORDER BY min(position)"
            columns = _spellings([names for (names,) in database.execute(query, [str(local)]).fetchall()])
        except duckdb.InvalidInputException:  # Its message names the wrong line.
            for number, line in enumerate(text if is_lines else (), 1):
                if line.strip():
                    _decoded(line, origin, number)
            raise
        if not columns:
            raise InputError(f"{source.path} holds no JSON objects with values")
        names = column_names([keys[0] for keys in columns])
        lines = (number for number, line in enumerate(text, 1) if line.strip()) if is_lines else count(1)

        def batches(size: float) -> Iterator[Table]:
            for numbers, rows in grouped(zip(lines, fetched_rows(database, "json", reader, local), strict=False), size):
                try:
                    objects = msgspec.json.decode(f"[{','.join(rows)}]")
                except msgspec.MsgspecError:  # Python's own writer puts NaN where JSON has no such word.
                    objects = [_decoded(row, origin, number) for number, row in zip(numbers, rows, strict=True)]
                for number, row in zip(numbers, objects, strict=True):
                    if not isinstance(row, dict):
                        raise InputError(f"{source.path}, {origin.unit} {number}: expected a JSON object")
                yield Table(origin, list(map(Cells.of, names, (_values(objects, keys) for keys in columns))), numbers)

        yield TableFile(origin, names, batches)


def _spellings(key_lists: list[list[str]]) -> list[list[str]]:
    """Each column's keys: those that differ only in letter case or spacing, unless an object has both."""
    every = list(dict.fromkeys(key for keys in key_lists for key in keys))
    columns = {key: [key] for key in every}
    for positions in alike_names(every).values():
        group = [every[position] for position in positions]
        if len(group) > 1 and all(len(set(group).intersection(keys)) <= 1 for keys in key_lists):
            columns[group[0]] += [columns.pop(key)[0] for key in group[1:]]
    return list(columns.values())


def _values(objects: list[dict[str, Any]], keys: list[str]) -> list[Any]:
    values = [row.get(keys[0]) for row in objects]
    for key in keys[1:]:
        values = [row.get(key, value) for row, value in zip(objects, values, strict=True)]
    return values


def _decoded(text: str, origin: Origin, number: int) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        reason = getattr(error, "msg", error)
        raise InputError(f"{origin.name}, {origin.unit} {number}: this is not valid JSON: {reason}") from None
