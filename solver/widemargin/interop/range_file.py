"""svm-scale's range files.

y                  optional: the target, in the same way
lower upper
min max
x
lower upper
index min max      each feature's [min, max] is mapped to [lower, upper]; one that is not listed becomes 0
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from widemargin.errors import InputError
from widemargin.interop.lines import Lines
from widemargin.kernels.matrix import Doubles, suits_sparse
from widemargin.model.inputs import Inputs
from widemargin.model.schema import Schema

MOST_SCALED_FEATURES = 1 << 24
_SVM_SCALE_PRECISION = 1e-6  # It prints six digits.


class Ranges(NamedTuple):
    shift: Doubles
    scale: Doubles
    """From index 1. A feature is (raw − shift) × scale."""
    target: tuple[float, float] | None
    """The scale and the shift that take a prediction back to the target's own units."""

    def inputs(self, schema: Schema) -> Inputs:
        shift, scale = (np.pad(array, (0, schema.width - len(array))) for array in (self.shift, self.scale))
        if not shift.any():
            return Inputs(schema, scale=scale)
        keeps_sparse = suits_sparse(int(np.count_nonzero(shift)), 1, schema.width)
        return Inputs(schema, shift, scale, scaled=np.arange(float(schema.width)) if keeps_sparse else None)


def _limits(lines: Lines) -> tuple[float, float]:
    lower, upper = lines.numbers(lines.take("the lower and upper limits"), 2)
    if not lower < upper:
        raise lines.error("the lower limit must be less than the upper")
    return lower, upper


def read_ranges(path: Path) -> Ranges:
    lines, target = Lines(path), None
    section = lines.take("'x' or 'y'")
    if section == ["y"]:
        lower, upper = _limits(lines)
        least, most = lines.numbers(lines.take("the target's range"), 2)
        target_scale = (most - least) / (upper - lower)
        target = target_scale, least - lower * target_scale
        if not np.isfinite(target).all():
            raise lines.error("the range is too wide to compute with")
        section = lines.take("'x'")
    if section != ["x"]:
        raise lines.error("expected 'x', as in the range file that svm-scale -s writes")
    lower, upper = _limits(lines)
    maps: dict[int, tuple[float, float]] = {}
    for words in lines.split():
        (index,), (least, most) = lines.integers(words[:1], 1, 1, MOST_SCALED_FEATURES), lines.numbers(words[1:], 2)
        if index in maps:
            raise lines.error(f"feature {index} is listed twice")
        span = (most - least) / (upper - lower)
        maps[index] = (least - lower * span, 1 / span) if span else (0.0, 0.0)
        if not np.isfinite((span, *maps[index])).all():
            raise lines.error("the range is too wide or too narrow to compute with")
    arrays = np.zeros((2, max(maps, default=0)))
    for index, pair in maps.items():
        arrays[:, index - 1] = pair
    return Ranges(arrays[0], arrays[1], target)


def scaling_of(inputs: Inputs) -> tuple[Doubles, Doubles]:
    """The shift and the scale of every column."""
    width = inputs.schema.width
    if width > MOST_SCALED_FEATURES:
        raise InputError(f"scaling is exported for at most {MOST_SCALED_FEATURES:,} features, not {width:,}")
    shift, scale = np.zeros(width), np.ones(width)
    columns = slice(None) if inputs.scaled is None else inputs.scaled.astype(np.int64)
    shift[columns] = 0 if inputs.shift is None else inputs.shift
    scale[columns] = 1 if inputs.scale is None else inputs.scale
    return shift, scale


def range_text(inputs: Inputs, first_index: int) -> str:
    """With limits of 0 and 1, a feature that has no shift keeps its zeros."""
    shift, scale = scaling_of(inputs)
    if first_index == 0 and (shift[0] or not scale[0]):
        raise InputError("the model shifts feature 0, but svm-scale starts at feature 1")
    text = ["x\n0 1\n"]
    for position in np.flatnonzero(scale).tolist():
        least, span = float(shift[position]), 1 / float(scale[position])
        if abs((least + span - least) / span - 1) > _SVM_SCALE_PRECISION:
            name = inputs.schema.name(position)
            raise InputError(f"feature {name} varies so little beside its size that a range file cannot hold its scale")
        text.append(f"{position + first_index} {least!r} {least + span!r}\n")
    return "".join(text)
