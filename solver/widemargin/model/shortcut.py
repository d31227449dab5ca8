"""A few rows of floats to their outputs in one compiled call, which runs the same machine code as a batch does.

For one row of 30 numbers and a small model, `Model.predict` takes 2.1 µs this way and 3.7 µs the long way.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy import ascontiguousarray, empty, ndarray  # Python caches no look-up in a module with a __getattr__.

from widemargin.kernels.expansion import Expansion
from widemargin.kernels.matrix import Doubles, Floats, read_only
from widemargin.model.inputs import Inputs
from widemargin.runtime.binding import bind, call, constants
from widemargin.runtime.compiler import compiled_briefly

_MOST_SECONDS = 50e-6  # The call keeps the GIL.
_MOST_VALUES = 1 << 15
_SINGLE, _DOUBLE = np.dtype(np.float32), np.dtype(np.float64)

type Shortcut = Callable[[Any], Doubles | None]
"""None for any rows but a few floats, and if a value or an output is unusable: the long way then says which."""


def shortcut(inputs: Inputs, expansion: Expansion, largest_output: float) -> Shortcut:
    width, output_count = inputs.schema.width, len(expansion.intercepts)
    most_rows = min(int(_MOST_SECONDS / expansion.seconds_per_row), _MOST_VALUES // width)
    is_numeric = inputs.pipeline.takes_numbers if inputs.schema.columns else inputs.scaled is None
    if inputs.steps or not (is_numeric and inputs.feature_count == expansion.width):
        return lambda _: None

    @cache
    def bound_for(dtype: np.dtype[Any]) -> Callable[[Floats, Doubles], bool] | None:
        if dtype not in (_SINGLE, _DOUBLE):
            return None
        encode = inputs.pipeline.encode if inputs.schema.columns else inputs.fill_and_scale
        steps = encode, expansion.scorer(_DOUBLE).score, largest_output, expansion.width
        return bind(
            _encode_and_score if inputs.schema.columns else _scale_and_score,
            steps,
            read_only(empty((0, 0), dtype)),
            empty((0, 0)),
        )

    def outputs(rows: Any) -> Doubles | None:
        if type(rows) is not ndarray or len(shape := rows.shape) != 2 or shape[1] != width or shape[0] > most_rows:
            return None
        score, out = bound_for(rows.dtype), empty((shape[0], output_count))
        return out if score and score(ascontiguousarray(rows), out) else None

    return outputs


@compiled_briefly
def _scale_and_score(bound: Any, rows: Floats, out: Doubles) -> bool:
    fill_and_scale, score, largest_output, _ = constants(bound)
    features = np.empty(rows.shape)
    for place in range(rows.size):
        features.flat[place] = rows.flat[place]
    return bool(call(fill_and_scale, (features, False))[0] < 0 and call(score, (features, out)) < largest_output)


@compiled_briefly
def _encode_and_score(bound: Any, rows: Floats, out: Doubles) -> bool:
    encode, score, largest_output, width = constants(bound)
    raw, features, nothing = np.empty(rows.shape), np.zeros((len(rows), width)), np.empty(0, np.int64)
    for place in range(rows.size):
        raw.flat[place] = rows.flat[place]
    unusable = call(encode, (raw, False, features, nothing, nothing, np.empty((0, 0), np.int64)))[0]
    return bool(unusable < 0 and call(score, (features, out)) < largest_output)
