"""What the target is: classes or a quantity."""

from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from widemargin.columns.choosing import NumberSurvey
from widemargin.columns.labels import Label, find_classes
from widemargin.columns.number import read_numbers
from widemargin.errors import InputError
from widemargin.estimators.tasks import MOST_CLASSES
from widemargin.io.read import Dataset
from widemargin.text import shown

type Task = Literal["classification", "regression", "novelty"]

_MOST_PLAIN_CLASSES = 20
_MOST_DOUBTFUL_VALUES = 200
_ADVICE = "; correct it, or pass `missing` if it means missing"


class Target(NamedTuple):
    values: NDArray[Any]
    classes: tuple[Label, ...] = ()
    respelled: str = ""


def choose_task(dataset: Dataset) -> Task:
    """Classes for text or for a few whole numbers, and regression for fractions or for many. In between, it asks."""
    if dataset.target is None:
        return "novelty"
    cells, notation = dataset.table.columns[dataset.target], dataset.table.origin.notation
    with dataset.table.placing_errors():
        if cells.declared == "category" or not (survey := NumberSurvey.of(cells, notation)).is_numeric:
            return "classification"
        values = np.unique(read_numbers(cells, notation, f'{_ADVICE}, or `model="svc"` if it is a class'))
    if len(values) <= _MOST_PLAIN_CLASSES and not (survey.numbers % 1).any():
        return "classification"
    if len(values) > _MOST_DOUBTFUL_VALUES or (survey.numbers % 1).any():
        return "regression"
    raise InputError(
        f"the target {dataset.target_name!r} has {len(values)} different whole numbers, which could be classes or"
        ' a quantity; pass `model="svc"` for classes or `model="svr"` for a quantity'
    )


def encode_target(dataset: Dataset, task: Task) -> Target:
    table, name = dataset.table, dataset.target_name
    if task == "novelty" or dataset.target is None:
        return Target(np.zeros(len(table)))
    cells, notation = table.columns[dataset.target], table.origin.notation
    if task == "regression":
        return Target(read_numbers(cells, notation, f"{_ADVICE}, or name another column with `target`"))
    classes, positions, respelled = find_classes(cells, notation, keep_text=dataset.matrix is None)
    if len(classes) < 2:
        raise InputError(f"the target {name!r} has only one class, {shown(classes[0])}; training needs two or more")
    if len(classes) > MOST_CLASSES or len(classes) > max(_MOST_PLAIN_CLASSES, 0.9 * len(table)):
        raise InputError(
            f"the target {name!r} has {len(classes):,} classes in {len(table):,} rows, which is too many (the limit is"
            f' {MOST_CLASSES:,}, and rows must share them); name another `target`, or use `model="svr"` for numbers'
        )
    return Target(positions, tuple(classes), respelled)
