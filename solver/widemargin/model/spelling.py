"""How people write numbers and missing values."""

import re
from collections.abc import Iterable
from contextlib import suppress

from widemargin.model.schema import folded

NEVER_LABELS = frozenset({"", "?", "na", "n/a", "n.a.", "nan", "-nan", "null", "#n/a", "#na", "<na>", "\\n", "(null)"})
MISSING_WORDS = NEVER_LABELS | {"none", "nil", "missing", "nat", ".", "-", "--", "–", "—"}
"""A class may well be called "none" or "-", so only NEVER_LABELS are missing from a target that is text."""

_WHOLE = re.compile(r"-?[0-9]+")
_UNIT = r"(?:[$€£¥₹%]\s?)?"
_DIGITS = r"[0-9.,](?:[0-9.,' ’]*[0-9.,])?(?:[eE][-+]?[0-9]+)?"
_DECORATED = re.compile(rf"'?([-+(]?){_UNIT}(-?)({_DIGITS})\s?{_UNIT}([-)]?)")
_GROUPED = {
    mark: re.compile(rf"[1-9]\d{{0,2}}(?:[{groups}]\d\d)*(?:[{groups}]\d{{3}})+(?:[{mark}]\d*)?")
    for mark, groups in ((".", ",' ’"), (",", ".' ’"))
}
_LONGEST_NUMBER = 2000
_TO_ASCII = {ord("−"): "-"} | {wide: chr(wide - 0xFEE0) for wide in range(ord("！"), ord("～"))}


def missing_words(extra: Iterable[str]) -> frozenset[str]:
    """The folded words that mean "missing"."""
    return MISSING_WORDS | set(map(folded, extra))


def missing_numbers(extra: Iterable[str]) -> list[float]:
    """Those of the `extra` spellings of "missing" that are numbers, such as -999."""
    return [number for word in extra if (number := spelled_number(word)) is not None]


def readings(text: str) -> dict[str, float]:
    """The number that `text` is under each decimal mark that can read it: 1,234 has two readings, and 1,5 has one.

    Grouped thousands, a currency or percent sign, and accountants' negatives are understood.
    """
    if _WHOLE.fullmatch(text):
        return dict.fromkeys(".,", float(text))
    match = len(text) <= _LONGEST_NUMBER and _DECORATED.fullmatch(" ".join(text.translate(_TO_ASCII).split()))
    if not match:
        return {}
    opening, minus, digits, closing = match.groups()
    sign = {"": 1, "+": 1, "-": -1, "()": -1}.get(opening + minus + closing)
    found = {}
    for mark, other in (".,", ",."):
        plain = re.sub(f"[{other}' ’]", "", digits) if _GROUPED[mark].fullmatch(digits) else digits
        if sign and other not in plain:
            with suppress(ValueError):
                found[mark] = sign * float(plain.replace(mark, "."))
    return found


def spelled_number(text: str) -> float | None:
    """The number in a lone piece of text. 1.234 has a decimal point, and 1,234 could be either, so it is None."""
    found = readings(text)
    if "," in text and len(set(found.values())) > 1:
        return None
    return found.get(".", found.get(","))


def word_key(text: str) -> str:
    """What the spellings of one category or label share: letter case, spacing and a final full stop aside."""
    return folded(text).removesuffix(".") or text


def number_text(number: float) -> str:
    """One spelling for each number: 3 for 3.0."""
    return repr(float(number) + 0.0).removesuffix(".0")
