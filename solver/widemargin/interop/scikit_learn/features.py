"""What each feature of a pipeline is made of: a scale and an offset on one node, whose leaves are raw columns."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from widemargin.columns.text import Text
from widemargin.errors import InputError
from widemargin.kernels.matrix import Doubles, Matrix
from widemargin.model.steps import StepFunction


class Raw(NamedTuple):
    """A column's cell."""

    column: int
    fill: Any = None
    """What replaces a missing value, if anything does."""
    marker: Any = None
    """The value that counts as missing, if that is not a blank."""


class Blank(NamedTuple):
    """1 where a column's value is missing."""

    column: int
    marker: Any = None


@dataclass(frozen=True, eq=False)
class Encoding:
    """The categories that one encoder knows in one column."""

    column: int
    words: tuple[str, ...]
    is_text: bool
    fill: str | None
    """The word that a blank stands for."""


@dataclass(frozen=True, eq=False)
class Coded:
    """A number for each category. Known words that `values` leaves out give 0, and NaN is still to be imputed."""

    encoding: Encoding
    values: dict[str, float]
    blank: float
    unseen: float


@dataclass(frozen=True, eq=False)
class Vectorized:
    """A column of text, with one vocabulary."""

    column: int
    text: Text


@dataclass(frozen=True, eq=False)
class Projection:
    """matrix · inputs + offset."""

    inputs: "list[Feature]"
    matrix: Matrix
    offset: Doubles


@dataclass(frozen=True, eq=False)
class Normalization:
    inputs: "list[Feature]"
    norm: StepFunction


class Element(NamedTuple):
    """One of the features that a group makes together."""

    group: Vectorized | Projection | Normalization
    position: int


class Mapped(NamedTuple):
    """The logarithm or the square root of a feature."""

    argument: "Feature"
    function: StepFunction


type Node = Raw | Blank | Coded | Element | Mapped


class Feature(NamedTuple):
    node: Node
    scale: float = 1.0
    offset: float = 0.0

    def scaled(self, scale: float, offset: float = 0.0) -> "Feature":
        return Feature(self.node, self.scale * scale, self.offset * scale + offset)

    @property
    def is_plain(self) -> bool:
        return self.scale == 1 and self.offset == 0

    def imputed(self, value: Any) -> "Feature":
        """With `value` where it was NaN. A raw cell is filled with whatever gives that value."""
        node = self.node
        if not self.is_plain:
            value = (value - self.offset) / self.scale
        if isinstance(node, Raw) and node.fill is None:
            node = Raw(node.column, value)
        elif isinstance(node, Mapped):
            node = node._replace(argument=node.argument.imputed(_inverse(node.function, value)))
        elif isinstance(node, Coded):
            blank, unseen = (value if math.isnan(each) else each for each in (node.blank, node.unseen))
            node = replace(node, blank=blank, unseen=unseen)
        return self._replace(node=node)

    def missing(self) -> "Feature":
        """1 where this feature is NaN."""
        node = self.node
        if isinstance(node, Mapped):
            return node.argument.missing()
        if isinstance(node, Coded):
            return Feature(Coded(node.encoding, {}, float(math.isnan(node.blank)), float(math.isnan(node.unseen))))
        return Feature(Blank(node.column)) if isinstance(node, Raw) and node.fill is None else self.scaled(0)


def _inverse(function: StepFunction, value: float) -> float:
    if not (abs(value) < 700 if function == "log" else value >= 0):
        raise InputError(f"SimpleImputer cannot be converted: its {value:g} is not the {function} of any number")
    return math.exp(value) if function == "log" else value * value


def elements(group: Vectorized | Projection | Normalization, count: int) -> list[Feature]:
    return [Feature(Element(group, position)) for position in range(count)]


def refusal(step: Any, reason: str) -> InputError:
    return InputError(f"{type(step).__name__} cannot be converted: {reason}")
