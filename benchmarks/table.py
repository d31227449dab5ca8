"""Results as the Markdown tables that the docs carry."""

import os
import platform
import re
from collections.abc import Iterable
from pathlib import Path
from statistics import geometric_mean

__all__ = ["Table", "cpu_name", "duration", "geometric_mean", "hardware", "markdown", "ratio", "size"]


def _line(cells: Iterable[object]) -> str:
    return "| " + " | ".join("" if cell is None else str(cell) for cell in cells) + " |"


def markdown(headings: Iterable[str], rows: Iterable[Iterable[object]] = ()) -> str:
    headings = list(headings)
    return "\n".join([_line(headings), "|---" * len(headings) + "|", *map(_line, rows)])


class Table:
    """Prints its headings at once and each row as it comes, so that an interrupted run keeps its results."""

    def __init__(self, *headings: str) -> None:
        print("\n" + markdown(headings), flush=True)

    def row(self, *cells: object) -> None:
        print(_line(cells), flush=True)


def cpu_name() -> str:
    info = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
    return found[1] if found else platform.machine()


def hardware() -> str:
    return f"{cpu_name()}, {len(os.sched_getaffinity(0))} cores"


def _three_figures(value: float) -> str:
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def duration(seconds: float) -> str:
    unit, factor = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{_three_figures(seconds * factor)} {unit}"


def size(byte_count: float) -> str:
    return f"{_three_figures(byte_count / 1e6)} MB" if byte_count >= 1e6 else f"{_three_figures(byte_count / 1e3)} kB"


def ratio(value: float) -> str:
    return f"{_three_figures(value)}×"
