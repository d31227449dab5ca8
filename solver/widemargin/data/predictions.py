"""Writing a model's answers as CSV."""

import csv
import re
from collections.abc import Iterable, Sequence
from itertools import combinations
from types import SimpleNamespace
from typing import Any, BinaryIO

import msgspec
import numpy as np

from widemargin.data.read import Batch
from widemargin.errors import InputError
from widemargin.kernels.matrix import Doubles
from widemargin.kernels.threads import thread_count
from widemargin.model.model import Answer, Model, Wanted

_CELLS_PER_WRITE = 1 << 17
_SECONDS_ALONE = 0.05  # Counting the cores imports joblib, which takes about this long.
_FORMULA = re.compile(r"\s*[-+=@＋－＝＠]|[\t\r]")
_HARMLESS = re.compile(r"[-+]+|[-+][\d.,]+([eE][-+]?\d+)?")


def inert(text: str) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe first. Numbers and bare signs need none."""
    return f"'{text}" if _FORMULA.match(text) and not _HARMLESS.fullmatch(text) else text


def write_predictions(
    model: Model, batches: Iterable[Batch], stream: BinaryIO, wanted: Wanted, id_name: str | None
) -> int:
    """A header, then one row for each input row, whose count is returned. A fault in the first batch writes nothing."""
    if wanted.probabilities and not model.decision.probability:
        raise InputError("this model has no probabilities; train it with --probability")
    header = _cells(_header(model, wanted, id_name))
    labels = np.array([cell or '""' for cell in _cells(map(str, model.decision.classes))], object)  # No blank line.
    count, step = 0, 1 + _CELLS_PER_WRITE // len(header)
    for features, lines, ids in batches:
        is_long = (count + len(lines)) * model.expansion.seconds_per_row > _SECONDS_ALONE
        threads = thread_count(None) if is_long else 1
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
    classes, suffixes = model.decision.classes, ["", *(f"_{n}" for n in range(2, model.decision.target_count + 1))]
    names = [f"prediction{suffix}" for suffix in suffixes]
    if id_name is not None:
        names.append(id_name)
    if wanted.scores and len(classes) <= 2:
        names += [f"score{suffix}" for suffix in suffixes]
    elif wanted.scores and model.decision.pair_scores:
        names += [f"score_{first}_vs_{second}" for first, second in combinations(classes, 2)]
    elif wanted.scores:
        names += [f"score_{label}" for label in classes]
    return names + [f"probability_{label}" for label in classes if wanted.probabilities]


def _columns(answer: Answer, labels: Any, ids: Sequence[str] | None) -> list[list[str]]:
    columns = [_numbers(answer.predictions) if answer.positions is None else labels[answer.positions].tolist()]
    if ids is not None:
        columns.append(_cells(ids))
    return columns + [_numbers(numbers) for numbers in (answer.scores, answer.probabilities) if numbers is not None]


def _cells(texts: Iterable[str]) -> list[str]:
    """Each text as a CSV cell: inert, and quoted if it must be."""
    lines: list[str] = []
    csv.writer(SimpleNamespace(write=lines.append)).writerows((inert(text), "") for text in texts)
    return [line.removesuffix(",\r\n") for line in lines]


def _numbers(numbers: Doubles) -> list[str]:
    """Each row's cells. A JSON list of finite numbers is CSV too, and msgspec writes it far sooner than `repr` does."""
    text = msgspec.json.encode(numbers.tolist()).decode()
    return text[1:-1].split(",") if numbers.ndim == 1 else text[2:-2].split("],[")


def _write(stream: BinaryIO, rows: Iterable[Sequence[str]]) -> None:
    stream.write(("\n".join(map(",".join, rows)) + "\n").encode())
