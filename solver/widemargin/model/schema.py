"""The raw inputs that a model takes."""

from typing import Annotated, Literal

import msgspec


class Column(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    name: str


class Schema(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    source: Literal["array", "table", "sparse"]
    """What the model was trained on: unnamed columns, named columns, or LIBSVM's index:value rows."""
    width: Annotated[int, msgspec.Meta(ge=1)]
    """The length of a positional row."""
    columns: tuple[Column, ...] = ()
    index_base: Literal[0, 1] = 0
    target: str | None = None
