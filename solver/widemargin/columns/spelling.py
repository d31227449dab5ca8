"""How people write one cell: a number, a flag, a word, or nothing."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np

from widemargin.errors import InputError
from widemargin.text import shown

type Readings = tuple[float, float]
"""A cell's value under each of two conventions, such as a decimal point and a decimal comma. NaN if it has none."""
ABSENT: Readings = math.nan, math.nan
UNREADABLE: Readings = math.inf, math.inf

FLAG_WORDS = dict.fromkeys(("true", "t", "yes", "y", "1"), 1.0) | dict.fromkeys(("false", "f", "no", "n", "0"), 0.0)

_NEVER_VALUES = frozenset({"", "?", "na", "n/a", "n.a.", "nan", "-nan", "null", "#n/a", "#na", "<na>", "\\n", "(null)"})
_VALUES_AMONG_WORDS = frozenset({"none", "nil", "missing", "nat", ".", "-", "--", "–", "—"})
_NULL_TYPES = "NoneType", "NAType", "NaTType", "MaskedConstant"  # By name, so that pandas is not imported.

_WHOLE = re.compile(r"-?[0-9]+")
_UNIT = r"(?:[$€£¥₹%]\s?)?"
_DIGITS = r"[0-9.,](?:[0-9.,' ’]*[0-9.,])?(?:[eE][-+]?[0-9]+)?"
_DECORATED = re.compile(rf"'?([-+(]?){_UNIT}(-?)({_DIGITS})\s?{_UNIT}([-)]?)")
_GROUPED = {
    mark: re.compile(rf"[1-9]\d{{0,2}}(?:[{groups}]\d\d)*(?:[{groups}]\d{{3}})+(?:[{mark}]\d*)?")
    for mark, groups in ((".", ",' ’"), (",", ".' ’"))
}
_CAPPED = re.compile(r"([<>]=?|[≤≥])(.+)|(.*\d)\+")
_LONGEST_NUMBER = 2000
_TO_ASCII = {ord("−"): "-"} | {wide: chr(wide - 0xFEE0) for wide in range(ord("！"), ord("～"))}


def folded(text: str) -> str:
    """Text without the differences that people overlook: letter case, spacing and Unicode composition."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def alike_names(names: Iterable[str], key: Callable[[str], str] = folded) -> dict[str, list[int]]:
    """The positions of the names that share each key."""
    alike: dict[str, list[int]] = {}
    for position, name in enumerate(names):
        alike.setdefault(key(name), []).append(position)
    return alike


def word_key(text: str) -> str:
    """What the spellings of one category or label share: letter case, spacing and a final full stop aside."""
    return folded(text).removesuffix(".") or text


def number_text(number: float) -> str:
    """One spelling for each number: 3 for 3.0."""
    return repr(float(number) + 0.0).removesuffix(".0")


def spelled(cell: Any) -> str:
    """A typed value as a text file would hold it, so that one set of rules reads both. A null is empty."""
    if isinstance(cell, str):
        return cell.strip()
    if isinstance(cell, bytes):
        return cell.decode(errors="replace").strip()
    if type(cell).__name__ in _NULL_TYPES:
        return ""
    if isinstance(cell, float | np.floating):
        return "" if math.isnan(cell) else number_text(float(cell))
    if isinstance(cell, np.datetime64 | np.timedelta64):
        return spelled(cell.astype(f"{cell.dtype.kind}8[us]").item())
    if isinstance(cell, timedelta):
        return f"{'-' * (cell < timedelta())}PT{abs(cell.total_seconds()):f}S"
    if isinstance(cell, int) and cell.bit_length() > 1024:
        raise InputError("the number is too large")
    if isinstance(cell, int | np.integer | np.bool_ | Decimal | date | time | UUID):
        return str(cell)
    if type(cell).__name__ in ("Interval", "Period"):  # Of pandas: a bin is a category, and a period its first moment.
        return str(getattr(cell, "start_time", cell))
    raise InputError(f"expected a single value, but got {shown(cell)}")


class Missing:
    """The rule for text that stands for no value. `extra` are the user's own words and numbers for it."""

    def __init__(self, extra: Iterable[str] = ()) -> None:
        self.extra = tuple(extra)
        self.numbers = [number for word in self.extra if (number := lone_number(word)) is not None]
        self._never_values = _NEVER_VALUES | set(map(folded, self.extra))

    def __contains__(self, text: str) -> bool:
        key = folded(text)
        return key in self._never_values or key in _VALUES_AMONG_WORDS or self._is_marker(text)

    def among_words(self, text: str) -> bool:
        """A class or a category may well be called "none" or "-"."""
        return folded(text) in self._never_values or self._is_marker(text)

    def _is_marker(self, text: str) -> bool:
        return bool(self.numbers) and lone_number(text) in self.numbers


def number_readings(text: str) -> Readings:
    """The number that `text` is with a decimal point, and with a decimal comma: 1,234 has both, and 1,5 only one.

    Grouped thousands, a currency or percent sign, and accountants' negatives are understood.
    """
    if _WHOLE.fullmatch(text):
        return float(text), float(text)
    match = len(text) <= _LONGEST_NUMBER and _DECORATED.fullmatch(" ".join(text.translate(_TO_ASCII).split()))
    if not match:
        return UNREADABLE
    opening, minus, digits, closing = match.groups()
    sign = {"": 1, "+": 1, "-": -1, "()": -1}.get(opening + minus + closing)
    found = {}
    for mark, other in (".,", ",."):
        plain = re.sub(f"[{other}' ’]", "", digits) if _GROUPED[mark].fullmatch(digits) else digits
        if sign and other not in plain:
            with suppress(ValueError):
                found[mark] = sign * float(plain.replace(mark, "."))
    return (found.get(".", math.nan), found.get(",", math.nan)) if found else UNREADABLE


def implied_readings(text: str) -> Readings:
    """The number that a word stands for among numbers: true is 1, and >20 is half a last digit above 20."""
    if (key := text.lower()) in ("true", "false"):
        return FLAG_WORDS[key], FLAG_WORDS[key]
    if not (match := len(text) <= _LONGEST_NUMBER and _CAPPED.fullmatch(text)):
        return UNREADABLE
    bound = match[2] or match[3]
    places = len(fraction[0]) if (fraction := re.search(r"(?<=[.,])\d+", bound)) else 0
    step = {">": 0.5, "<": -0.5}.get(match[1], 0) * 10.0**-places
    point, comma = number_readings(bound)
    return point + step, comma + step


def lone_number(text: str) -> float | None:
    """The number in a piece of text with no context, where a point is taken to be a decimal point."""
    point, comma = number_readings(text)
    number = comma if math.isnan(point) else point
    return number if math.isfinite(number) else None


def flag_value(text: str) -> float | None:
    number = lone_number(text)
    return FLAG_WORDS.get(word_key(text) if number is None else number_text(number))
