"""Which kind each column of a table is, or why it is left out. The target plays no part in this."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import compress
from typing import Literal, NamedTuple

import numpy as np

from widemargin.columns.category import Category
from widemargin.columns.cells import Cells, is_compound
from widemargin.columns.date import PARSERS, Date, Form
from widemargin.columns.flag import Flag
from widemargin.columns.identifiers import has_id_name, is_mixed_id, numeric_id, seldom_repeat, words_of_name
from widemargin.columns.notation import Notation, shown_by
from widemargin.columns.number import Number, read_numbers, readings_of
from widemargin.columns.pipeline import AnyColumn
from widemargin.columns.spelling import UNREADABLE, flag_value, implied_readings, lone_number, number_text, spelled
from widemargin.columns.text import Text
from widemargin.columns.vector import LONGEST_VECTOR, Vector, numbers_in
from widemargin.columns.vocabulary import are_values, is_padded, merged_spellings, respellings
from widemargin.kernels.matrix import Doubles
from widemargin.text import shown

type Request = Literal["numeric", "categorical", "date", "text", "keep"]
"""A kind that the user names, or `keep` for any kind rather than none."""

CONSTANT = "it is constant"

_SAMPLE = 200
_SHORTEST_PADDED_CODE = 5  # 0930 may be a time, and 090 a bearing.
_DATE_NAMES = {"date", "datetime", "timestamp"}
_WITH_UNIT = re.compile(r"[-+]?[\d.,]+( \D|[a-z°µ])[^\d\s]{0,9}")
# In scripts that put no spaces between words, a word is about two letters: Thai to Myanmar, Khmer, and CJK.
_WORD = re.compile("[\u0e00-\u109f\u1780-\u17ff\u2e80-\u9fff]{1,2}|[^\\s\u0e00-\u109f\u1780-\u17ff\u2e80-\u9fff]+")
_NUMBER_ADVICE = "; correct it, or pass `missing` if it means missing, `categorical` if these are categories, or `drop`"


class Chosen(NamedTuple):
    column: AnyColumn
    """Not yet fitted."""
    cells: Cells
    """In one spelling and with nothing ambiguous, so that any of the rows read alike without the others."""
    respelled: str = ""


class NumberSurvey(NamedTuple):
    """How far a column holds numbers."""

    numbers: Doubles
    """Those of the cells that are numbers. An ambiguous one is in either of its readings."""
    words: Cells
    """The cells that are neither numbers nor missing."""

    @classmethod
    def of(cls, cells: Cells, notation: Notation) -> "NumberSurvey":
        readings = readings_of(cells, notation.missing)
        numbers = np.fmin(*readings)
        return cls(numbers[np.isfinite(numbers)], cells.take(np.isinf(numbers).nonzero()[0]))

    @property
    def is_numeric(self) -> bool:
        """Whether any words are strays among the numbers, or stand for numbers, rather than being categories."""
        if not len(self.numbers) or len(self.numbers) >= len(self.words):
            return bool(len(self.numbers))
        words = self.words.words().words
        are_implied = all(implied_readings(word) != UNREADABLE for word in words)
        return are_implied or len(np.unique(self.numbers)) > 2 * len(words)


def choose(
    cells: Cells,
    notation: Notation,
    request: Request | None = None,
    *,
    is_first_of_several: bool = False,
    numeric_flags: bool = True,
) -> Chosen | str:
    """The column's kind, or the reason to leave it out. Without `numeric_flags`, 0 and 1 stay numbers."""
    name = str(cells.name)
    survey = NumberSurvey.of(cells, notation)
    if not (len(survey.numbers) or len(survey.words)):
        return "it is empty"
    has_lists = request in (None, "keep") and any(map(_is_list, survey.words.take(slice(_SAMPLE)).values()))
    if has_lists and (vector := _vector(cells, notation)):
        return vector
    if request == "text":
        return _text(cells)
    if request == "numeric":
        return Chosen(Number(name), Cells(name, read_numbers(cells, notation)))
    if request == "date":
        return _date(cells, notation, _date_form(cells, notation) or "date")
    if request == "categorical" or cells.declared == "category":
        found = _category(cells, notation, survey)
        return found if request else _from_words(found, cells, notation, True)
    if not survey.is_numeric or _are_codes(cells, survey):
        return _from_words(_category(cells, notation, survey), cells, notation, request == "keep")
    if not request and is_mixed_id(name, survey.numbers, len(survey.words.distinct()[0]), len(cells)):
        return "it looks like an id"
    if len(survey.words) and len(np.unique(survey.numbers)) <= 2:
        found = _category(cells, notation, survey)
        if _are_flag_words(_word_counts(found)):
            return Chosen(Flag(name), found.cells)
    values = read_numbers(cells, notation, _NUMBER_ADVICE)
    present, numbers = values[~np.isnan(values)], Cells(name, values)
    is_binary = np.isin(present, (0, 1)).all()
    if present.min() == present.max():
        if 1 < len(present) < len(values):
            return Chosen(Flag(name, None if is_binary else number_text(present[0])), numbers)
        return Chosen(Number(name), numbers) if request else CONSTANT
    has_date_name = _DATE_NAMES.intersection(words_of_name(name).split())
    if has_date_name and np.isfinite(Date(name).readings_of(Cells(name, present), notation.missing)).all():
        return _date(numbers, notation, "date")
    if not request and (reason := numeric_id(name, values, is_first_of_several)):
        return reason
    return Chosen(Flag(name) if is_binary and numeric_flags else Number(name), numbers)


def _is_list(cell: object) -> bool:
    return is_compound(cell) or (isinstance(cell, str) and cell.strip()[:1] + cell.strip()[-1:] in ("[]", "{}"))


def _vector(cells: Cells, notation: Notation) -> Chosen | str | None:
    """None for text that only looks like lists, such as the interval [0, 10] or a few values in brackets."""
    values = [value for value in cells.distinct()[0] if is_compound(value) or spelled(value) not in notation.missing]
    is_typed = any(map(is_compound, values))
    if not is_typed and (not all(map(_is_list, values)) or len(values) <= min(20, len(cells) / 2)):
        return None
    lengths = {None if (numbers := numbers_in(value)) is None else len(numbers) for value in values}
    if len(lengths) > 1 or not 0 < (length := lengths.pop() or 0) <= LONGEST_VECTOR:
        reason = f"it holds objects, or lists that are not all numbers and of one length up to {LONGEST_VECTOR:,}"
        return reason if is_typed else None
    column = Vector(str(cells.name), (0.0,) * length)
    return Chosen(column, Cells(cells.name, column.read(cells, notation.missing)))


def _are_codes(cells: Cells, survey: NumberSurvey) -> bool:
    """Digits that are text: declared to be, or with leading zeros that a number would lose."""
    if not cells.may_hold_codes() or (survey.numbers % 1).any():
        return False
    values = [value for value in cells.distinct()[0] if spelled(value)]
    if not all(isinstance(value, str) for value in values):
        return False
    digits = [word for word in map(str.strip, values) if word.isdecimal() and len(word) < 40]
    if cells.declared == "text" and len(digits) == len(values) and not set(digits) <= {"0", "1"}:
        return True
    longest = max((len(word) for word in digits if is_padded(word)), default=0)
    return longest >= _SHORTEST_PADDED_CODE or (longest > 2 and len(set(map(int, digits))) < len(set(digits)))


def _category(cells: Cells, notation: Notation, survey: NumberSurvey) -> Chosen:
    found = cells.words()
    if len(survey.words):
        present, numbers = are_values(found.words, notation), None
        if "+" not in found.words:  # A lone dash or full stop is a blank, unless it is a sign.
            present = [
                is_value and bool(word.strip(".-–—")) for word, is_value in zip(found.words, present, strict=True)
            ]
    else:
        values = read_numbers(cells, notation)[found.first_rows]
        present, numbers = (~np.isnan(values)).tolist(), values[~np.isnan(values)].tolist()
    words = list(compress(found.words, present))
    merged = merged_spellings(words, list(compress(found.counts.tolist(), present)), numbers)
    changes = respellings(words, merged)
    if numbers is not None:  # 1.0 and 1,5 are stored as 1 and 1.5, which a number of any type then matches.
        spellings = Counter(number for _, number in set(zip(merged, numbers, strict=True)))
        merged = [
            w if w.isdecimal() or spellings[x] > 1 else number_text(x) for w, x in zip(merged, numbers, strict=True)
        ]
    written = np.full(len(present), "", object)
    written[present] = merged
    return Chosen(Category(str(cells.name)), Cells(cells.name, written[found.codes]), changes)


def _word_counts(category: Chosen) -> Counter[str]:
    counts = Counter(category.cells.values())
    del counts[""]
    return counts


def _from_words(category: Chosen, cells: Cells, notation: Notation, keep: bool) -> Chosen | str:
    name, counts = category.column.name, _word_counts(category)
    words, rows = sorted(counts), counts.total()
    if not keep and rows == 1 < len(cells):
        return "only one row has a value"
    if _are_flag_words(counts):
        return Chosen(Flag(name), category.cells)
    if len(words) == 1:
        if rows < len(cells):
            return Chosen(Flag(name, words[0] if flag_value(words[0]) is None else None), category.cells)
        return category if keep else CONSTANT
    if cells.declared == "category" and not seldom_repeat(name, list(counts.values())):
        return category
    sample = words[:: 1 + len(words) // _SAMPLE]
    if form := _date_form(Cells.of(name, [word for word in sample if lone_number(word) is None]), notation):
        is_stray = np.isinf(Date(name, form).readings_of(cells, notation.missing)[0])
        if not is_stray.any():
            return _date(cells, notation, form)
        if not keep:
            return f"it holds {form}s, but {shown(cells.first(is_stray))} is not one; correct it, or pass `missing`"
    is_varied = seldom_repeat(name, list(counts.values()))
    singles, length = list(counts.values()).count(1), np.mean([len(_WORD.findall(word)) for word in sample])
    is_prose = length >= 4 and (len(words) > _SAMPLE or (singles > 2 and singles >= len(words) / 3))
    if is_prose or (is_varied and length >= 2.5 and not has_id_name(name)):
        return _text(cells)
    if keep or not is_varied:
        return category
    if _mostly([bool(_WITH_UNIT.fullmatch(word)) for word in sample]):
        return "its numbers have units; to use them, remove those"
    fix = "`numeric`" if all(map(str.isdecimal, sample)) else "`text`"
    return f"it looks like an id: {len(words):,} different values in {rows:,} rows; to use it, pass {fix} or `keep`"


def _are_flag_words(counts: Counter[str]) -> bool:
    """Both values, and nothing else. Letters must be one pair, since T, F and N could be three codes."""
    letters = {word.lower() for word in counts if len(word) == 1 and word.isalpha()}
    is_one_pair = letters <= set("tf") or letters <= set("yn")
    return len(counts) <= 20 and is_one_pair and set(map(flag_value, counts)) == {0, 1}


def _mostly(fits: Sequence[bool]) -> bool:
    return sum(fits) > 0.9 * len(fits) or sum(fits) == len(fits) - 1 > 2


def _text(cells: Cells) -> Chosen:
    return Chosen(Text(str(cells.name)), Cells.of(cells.name, cells.values()))


def _date_form(cells: Cells, notation: Notation) -> Form | None:
    """The form that reads the most of these cells, if it reads nearly all."""
    words = [word for word in cells.words().words[: 2 * _SAMPLE] if word not in notation.missing]
    fits = {form: [parse(word) != UNREADABLE for word in words] for form, parse in PARSERS.items()}
    best = max(fits, key=lambda form: sum(fits[form]))
    return best if _mostly(fits[best]) else None


def _date(cells: Cells, notation: Notation, form: Form) -> Chosen:
    seconds = Date(str(cells.name), form).read(cells, notation)
    order = notation.day_first
    choice = order.choice(cells.name, None)
    typed = np.rint(seconds * 1e6).astype("m8[us]" if form == "duration" else "M8[us]")
    return Chosen(Date(str(cells.name), form, None if choice is None else bool(choice)), Cells(cells.name, typed))


def observe_conventions(columns: Sequence[Cells], notation: Notation) -> None:
    """Note the decimal mark and the order of dates that any column shows, for columns that do not show their own."""
    for cells in columns:
        if cells.typed is None and len(others := cells.plain_numbers()[1]):
            sample = cells.take(others[:: 1 + len(others) // (5 * _SAMPLE)])
            if not any(map(is_compound, sample.values())):
                numbers, dates = readings_of(sample, notation.missing), Date("").readings_of(sample, notation.missing)
                for convention, readings in ((notation.decimal, numbers), (notation.day_first, dates)):
                    if not np.isinf(readings).any():
                        convention.observe_file(shown_by(readings))
