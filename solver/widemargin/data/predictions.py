"""Writing a model's answers as CSV."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import Any, BinaryIO

import numpy as np

from widemargin.data.read import Batch
from widemargin.errors import InputError
from widemargin.model.model import Answer, Model, Wanted

_CELLS_PER_WRITE = 1 << 17
_FORMULA = re.compile(r"\s*[-+=@＋－＝＠]|[\t\r]")
_HARMLESS = re.compile(r"[-+]+|[-+][\d.,]+([eE][-+]?\d+)?")


def inert(text: str) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe first. Numbers and bare signs need none."""
    return f"'{text}" if _FORMULA.match(text) and not _HARMLESS.fullmatch(text) else text


def write_predictions(
    model: Model, batches: Iterable[Batch], stream: BinaryIO, wanted: Wanted, id_name: str | None, threads: int
) -> int:
    """A header, then one row for each input row, whose count is returned. A fault in the first batch writes nothing."""
    if wanted.probabilities and not model.decision.probability:
        raise InputError("this model has no probabilities; train it with --probability")
    header = _header(model, wanted, id_name)
    labels = np.array([inert(str(label)) for label in model.decision.classes], object)
    count, step = 0, 1 + _CELLS_PER_WRITE // len(header)
    for features, lines, ids in batches:
        for start in range(0, len(lines), step):
            try:
                answer = model.answer(features[start : start + step], wanted, threads)
            except InputError as error:
                raise InputError(f"counting rows from 0 at line {lines[start]}, {error}") from None
            columns = _columns(answer, labels, None if ids is None else ids[start : start + step])
            if not count:
                _write(stream, [header])
            _write(stream, zip(*columns, strict=True))
            count += len(answer.predictions)
    if not count:
        _write(stream, [header])
    return count


def _header(model: Model, wanted: Wanted, id_name: str | None) -> list[str]:
    classes, names = model.decision.classes, ["prediction"]
    if id_name is not None:
        names.append(inert(id_name))
    if wanted.scores and len(classes) <= 2:
        names.append("score")
    elif wanted.scores and model.decision.pair_scores:
        names += [f"score_{first}_vs_{second}" for first, second in combinations(classes, 2)]
    elif wanted.scores:
        names += [f"score_{label}" for label in classes]
    return names + [f"probability_{label}" for label in classes if wanted.probabilities]


def _columns(answer: Answer, labels: Any, ids: Sequence[str] | None) -> list[Sequence[Any]]:
    columns = [(answer.predictions if answer.positions is None else labels[answer.positions]).tolist()]
    if ids is not None:
        columns.append(list(map(inert, ids)))
    for numbers in (answer.scores, answer.probabilities):
        if numbers is not None:
            columns += numbers.reshape(len(numbers), -1).T.tolist()
    return columns


def _write(stream: BinaryIO, rows: Iterable[Sequence[Any]]) -> None:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    stream.write(text.getvalue().encode())
