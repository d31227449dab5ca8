"""A target column: which rows have a label, the classes as they were written, and how later labels are matched."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from widemargin.columns.cells import Cells
from widemargin.columns.notation import Notation
from widemargin.columns.number import read_numbers, readings_of
from widemargin.columns.spelling import flag_value, lone_number
from widemargin.columns.vocabulary import UNSEEN, Vocabulary, are_values, merged_spellings, respellings
from widemargin.kernels.matrix import Indexes
from widemargin.text import listed, shown

type Label = str | bool | int | float


def has_label(cells: Cells, notation: Notation, classes: Sequence[Label] = ()) -> NDArray[np.bool_]:
    """Words such as "none" and "-" are missing among numbers, but are classes among words."""
    readings = readings_of(cells, notation.missing)
    present: NDArray[np.bool_] = ~(np.isnan(readings[0]) & np.isnan(readings[1]))
    if present.all():
        return present
    is_numeric = bool(classes) and not isinstance(classes[0], str | bool)
    is_text = not is_numeric and 2 * np.isinf(readings[0]).sum() >= present.sum()
    words, codes = cells.words()
    values = [
        word in classes or (is_text and is_value)
        for word, is_value in zip(words, are_values(words, notation), strict=True)
    ]
    present |= np.array(values, bool)[codes]
    return present


def find_classes(cells: Cells, notation: Notation, keep_text: bool) -> tuple[list[Label], Indexes, str]:
    """Sorted classes, each row's position among them, and the `respellings`.

    Labels are numbers where those print as they were written. Others, such as 007, stay text if `keep_text`.
    """
    found = cells.words()
    words, counts, firsts = found.words, found.counts.tolist(), cells.take(found.first_rows)
    given = firsts.values()
    labels: Sequence[Label]
    if all(isinstance(value, bool | np.bool_) for value in given):
        labels, merged = list(map(bool, given)), words
    elif np.isfinite(readings_of(firsts, notation.missing)).any(axis=0).all():
        numbers = read_numbers(cells, notation)[found.first_rows].tolist()
        merged = merged_spellings(words, counts, numbers)
        is_float = all(isinstance(value, float) for value in given)
        is_text = cells.declared is not None and all(isinstance(value, str) for value in given)
        labels = numbers if is_float else merged if is_text else _as_written(words, merged, numbers, keep_text)
        merged = merged if keep_text else words
    else:
        labels = merged = merged_spellings(words, counts)
    sizes = [lone_number(str(label)) for label in labels]
    sizes = [0] * len(sizes) if None in sizes else sizes
    order = {label: (size, label) for label, size in zip(labels, sizes, strict=True)}
    classes = sorted(order, key=order.__getitem__)
    places = {label: position for position, label in enumerate(classes)}
    return classes, np.array([places[label] for label in labels], np.int64)[found.codes], respellings(words, merged)


def _as_written(words: list[str], merged: list[str], numbers: list[float], keep_text: bool) -> Sequence[Label]:
    exact = [int(word) if word.isdecimal() and len(word) < 40 else x for word, x in zip(words, numbers, strict=True)]
    is_whole = all(number == int(number) and abs(number) < 2**63 for number in exact)
    wholes: Sequence[Label] = [int(number) for number in exact] if is_whole else numbers
    for labels in (wholes, numbers):
        if list(map(repr, labels)) == merged:
            return labels
    return merged if keep_text else wholes


class MatchedLabels(NamedTuple):
    positions: Indexes
    """Each row's position in the classes, or UNSEEN."""
    unseen: dict[str, int]
    notes: list[str]


def match_novelty_labels(cells: Cells) -> MatchedLabels:
    """1 is familiar and −1 is strange. Among any other labels, the commonest is the familiar one."""
    matched = match_labels(cells, (-1, 1))
    if not matched.unseen:
        return matched
    found = cells.words()
    usual = int(found.counts.argmax())
    note = f"took the commonest label, {shown(found.words[usual])}, for familiar rows, and any other for strange ones"
    return MatchedLabels((found.codes == usual).astype(np.int64), {}, [note])


def match_labels(cells: Cells, classes: Sequence[Label]) -> MatchedLabels:
    """A label matches as a category does. True and false match in any of their spellings."""
    names, (words, codes) = list(map(str, classes)), cells.words()
    places = list(map(Vocabulary(names).position, words))
    if len(names) == 2 and set(flags := list(map(flag_value, names))) == {0, 1}:
        places = [flags.index(v) if (v := flag_value(w)) in flags else at for w, at in zip(words, places, strict=True)]
    read = [w if at == UNSEEN or lone_number(w) is not None else names[at] for w, at in zip(words, places, strict=True)]
    positions = np.array(places, np.int64)[codes]
    unseen = dict(Counter(words[code] for code in codes[positions < 0]).most_common())
    notes = [f"read the label {changes}"] if (changes := respellings(words, read)) else []
    if unseen:
        rows = f"{sum(unseen.values()):,} of {len(cells):,} rows"
        notes.append(f"{rows} have a label that training never saw: {listed(list(unseen), 10)}")
    return MatchedLabels(positions, unseen, notes)
