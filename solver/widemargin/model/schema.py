"""The raw inputs that a model takes, and how a caller's columns are matched to them."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

import msgspec

from widemargin.columns.pipeline import AnyColumn
from widemargin.columns.spelling import alike_names, folded
from widemargin.errors import InputError
from widemargin.runtime.forks import cached_property
from widemargin.text import listed

MOST_FEATURES = 2**31 - 1


class Schema(msgspec.Struct, frozen=True, dict=True, omit_defaults=True, forbid_unknown_fields=True):
    source: Literal["array", "table", "sparse"]
    """What the model was trained on: unnamed columns, named columns, or LIBSVM's index:value rows."""
    width: Annotated[int, msgspec.Meta(ge=1, le=MOST_FEATURES)]
    """The length of a positional row."""
    columns: tuple[AnyColumn, ...] = ()
    """A table's columns that the model uses, in training order."""
    index_base: Literal[0, 1] = 0
    target: str | None = None
    file_columns: tuple[str, ...] = ()
    """Every column of the training file, by which a file with no header is read."""
    missing: tuple[str, ...] = ()
    """Words and numbers that meant "missing" in training, beside the usual ones."""
    decimal: Literal[",", "."] | None = None
    """How 1.234 and 1,234 are read where nothing shows it. With none, 1.234 is a fraction and 1,234 refused."""
    drops_extra: bool = False
    """Whether a sparse row's indices past `width` are dropped, as by svm-scale, or count as distance."""
    imported: bool = False
    """Whether rows are taken as scikit-learn takes them: NaN in an array is missing, and unused columns may come."""

    def __post_init__(self) -> None:
        if len(self.columns) != (self.width if self.source == "table" else 0):
            raise ValueError(f"a {self.source} schema of width {self.width} cannot name {len(self.columns)} columns")
        if len(set(self.names)) < len(self.names):
            raise ValueError("the schema names a column twice")
        if self.file_columns and not set(self.names) <= set(self.file_columns):
            raise ValueError("the schema uses a column that its training file did not have")

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    @cached_property
    def whole_width(self) -> int:
        """The length of a positional row that has an imported pipeline's unused columns too."""
        return len(self.file_columns) if self.imported and self.file_columns else self.width

    @cached_property
    def used_positions(self) -> list[int]:
        """Where the model's columns are in a row of `whole_width`."""
        return self.locate(self.file_columns)

    def name(self, position: int) -> str:
        """What a caller calls the column at `position`: its name, or else its index."""
        return self.names[position] if self.columns else str(position + self.index_base)

    def key(self, position: int) -> str | int:
        """As `name`, for a CellError."""
        return self.names[position] if self.columns else position + self.index_base

    def locate_keys(self, keys: Sequence[Any]) -> list[int]:
        """`locate`, for a dict. Where training had no header, the keys may be pandas' own numbers, which start at 0."""
        given = list(map(str, keys))
        if self.is_numbered and all(name.isdecimal() and len(name) < 10 for name in given):
            numbers = list(map(int, given))
            if sorted(numbers) == list(range(len(numbers))):
                names = self.names_without_header(len(numbers))
                given = [names[number] for number in numbers]
            elif 0 in numbers:
                given = [str(number + 1) for number in numbers]
            elif self.target in given and self.file_columns[-1] not in given:
                raise InputError(f"the keys could count from 0 or from 1; give just the columns {listed(self.names)}")
        return self.locate(given)

    def locate(self, given: Sequence[str]) -> list[int]:
        """Where each of the model's columns is among the `given` names."""
        header = Header(given)
        found = [header.position(self.name(position)) for position in range(self.width)]
        if len(set(found)) < len(found):  # The model has both x and X, and one of them stood in for the other.
            absent = next(name for name, at in zip(self.names, found, strict=True) if name != given[at])
            raise InputError(f"there is no column {absent!r}; the columns are {listed(given)}")
        return found

    @cached_property
    def is_numbered(self) -> bool:
        """Whether the training file had no header, so that its columns are called 1, 2, and so on."""
        return bool(self.file_columns) and all(name == str(n) for n, name in enumerate(self.file_columns, 1))

    def goes_by_name(self, given: Sequence[str]) -> bool:
        """Whether columns with these names are matched by them. A model with no real names goes by position."""
        return "0" not in given and set(self.names) <= set(given) if self.is_numbered else bool(self.columns)

    def names_without_header(self, count: int) -> Sequence[str]:
        """The names of `count` unnamed columns: the training file's, with or without its target, or the model's."""
        without_target = [name for name in self.file_columns if name != self.target]
        for names in (self.file_columns, without_target):
            if names and len(names) == count:
                return names
        if count != self.width:
            raise InputError(f"there are {count} unnamed columns, but the model takes {self.width}")
        return [self.name(position) for position in range(count)]


def _name_key(name: str) -> str:
    return folded(name.replace("_", " "))


class Header:
    """Finds a column by its exact name, or else by its folded one."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self._alike = alike_names(names, _name_key)

    def __contains__(self, name: str) -> bool:
        return _name_key(name) in self._alike

    def position(self, name: str) -> int:
        alike = self._alike.get(_name_key(name), [])
        found = [position for position in alike if self._names[position] == name] or alike
        if not found:
            raise InputError(f"there is no column {name!r}; the columns are {listed(self._names)}")
        if len(found) > 1:
            raise InputError(f"{len(found)} columns are named {name!r}")
        return found[0]
