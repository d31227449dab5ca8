"""A model's column for all that a pipeline does with one raw column.

Each use of the column is then a linear function of that column's features.
"""

import math
from collections.abc import Callable
from itertools import accumulate
from numbers import Real
from typing import Any, NamedTuple, cast

from msgspec.structs import replace

from widemargin.columns.exact_category import ExactCategory
from widemargin.columns.number import Number
from widemargin.columns.pipeline import AnyColumn
from widemargin.errors import InputError
from widemargin.interop.scikit_learn.encoders import word_for
from widemargin.interop.scikit_learn.features import Blank, Coded, Element, Feature, Raw, Vectorized

type Linear = tuple[list[tuple[int, float]], float]
"""The position and the coefficient of each term, and a constant."""


class ConvertedColumn(NamedTuple):
    column: AnyColumn
    linear: Callable[[Feature], Linear]


def converted_column(name: str, uses: list[Feature]) -> ConvertedColumn:
    kinds = {type(use.node) for use in uses}
    # If only a column's blanks matter, its other cells may be anything, as unseen categories may.
    markers = [use.node.marker for use in uses if isinstance(use.node, Blank)]
    if kinds <= {Raw, Blank} and (Raw in kinds or isinstance(markers[0], Real)):
        return _number(name, uses)
    if kinds <= {Coded, Blank}:
        return _category(name, uses)
    if kinds == {Element}:
        return _text(name, uses)
    raise InputError(
        f"column {name!r} cannot be converted: the pipeline takes it as two of numbers, categories and text"
    )


def _number(name: str, uses: list[Feature]) -> ConvertedColumn:
    """The column is scaled and filled as its first use is, which is usually the only one."""
    fills = [use.node.fill for use in uses if isinstance(use.node, Raw)] or [0.0]
    if not all(fill is None or isinstance(fill, Real) for fill in fills):
        raise InputError(f"column {name!r} cannot be converted: it is filled with text, and then used as a number")
    fill = None if None in fills else float(fills[0])
    is_flagged = fill is not None and (len(set(fills)) > 1 or any(isinstance(use.node, Blank) for use in uses))
    _, scale, offset = next((use for use in uses if isinstance(use.node, Raw) and use.scale), Feature(Raw(0)))

    def linear(use: Feature) -> Linear:
        if not isinstance(use.node, Raw):
            return [(1, use.scale)] * is_flagged, use.offset
        refill = [(1, (use.node.fill - fill) * use.scale)] if is_flagged else []
        return [(0, use.scale / scale), *refill], use.offset - offset * (use.scale / scale)

    return ConvertedColumn(Number(name, 0.0 - offset / scale, scale, fill, blank=1.0 if is_flagged else None), linear)


def _category(name: str, uses: list[Feature]) -> ConvertedColumn:
    """An unseen category has no feature, so its code is the constant. A code that is not finite refuses the row."""
    coded = [use.node for use in uses if isinstance(use.node, Coded)]
    encodings = dict.fromkeys(each.encoding for each in coded)
    words = [word for each in encodings for word in each.words]
    words += [word_for(use.node.marker) for use in uses if isinstance(use.node, Blank) and use.node.marker is not None]
    positions = {word: at for at, word in enumerate(dict.fromkeys(words))}
    fills, is_flagged = {each.fill for each in encodings}, len(coded) < len(uses)
    fill = fills.pop() if len(fills) == 1 and not is_flagged else None
    takes_blank, takes_unseen = (all(math.isfinite(getattr(c, code)) for c in coded) for code in ("blank", "unseen"))
    has_blank = takes_blank and fill is None and (is_flagged or any(each.blank != each.unseen for each in coded))
    column = ExactCategory(
        name,
        tuple(positions),
        blank=has_blank,
        fill=fill,
        is_text=not encodings or any(each.is_text for each in encodings),
        takes_blank=takes_blank,
        takes_unseen=takes_unseen,
    )

    def linear(use: Feature) -> Linear:
        if isinstance(node := use.node, Blank):
            if node.marker is not None:
                return [(positions[word_for(node.marker)], use.scale)], use.offset
            return [(len(positions), use.scale)] * has_blank, use.offset
        assert isinstance(node, Coded)
        base = node.unseen if math.isfinite(node.unseen) else 0.0
        codes = [(positions[w], node.values.get(w, 0.0)) for w in (node.encoding.words if base else node.values)]
        codes += [(len(positions), node.blank)] * has_blank
        return [(at, (code - base) * use.scale) for at, code in codes], base * use.scale + use.offset

    return ConvertedColumn(column, linear)


def _text(name: str, uses: list[Feature]) -> ConvertedColumn:
    groups = cast(list[Vectorized], list(dict.fromkeys(cast(Element, use.node).group for use in uses)))
    if len({replace(group.text, vocabularies=()) for group in groups}) > 1:
        raise InputError(f"column {name!r} cannot be converted: its vectorizers differ in lowercase or strip_accents")
    vocabularies = tuple(dict.fromkeys(group.text.vocabularies[0] for group in groups))
    firsts = dict(zip(vocabularies, accumulate((len(each.terms) for each in vocabularies), initial=0), strict=False))
    starts: dict[Any, int] = {group: firsts[group.text.vocabularies[0]] for group in groups}

    def linear(use: Feature) -> Linear:
        group, position = cast(Element, use.node)
        return [(starts[group] + position, use.scale)], use.offset

    return ConvertedColumn(replace(groups[0].text, name=name, vocabularies=vocabularies), linear)
