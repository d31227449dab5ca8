"""A prediction request, as every protocol decodes it."""

from typing import Any

import msgspec
from numpy.typing import NDArray

from widemargin.model.outputs import RequestedOutputs

type Instances = list[Any] | NDArray[Any] | dict[str, Any]
"""Decoded JSON rows, one numeric matrix, or a column for each name."""


class InferenceRequest(msgspec.Struct, gc=False):
    instances: Instances
    row_count: int
    outputs: RequestedOutputs = ()
    response_options: Any = None
    """What the protocol needs to remember in order to write its response."""
    id: bytes = b""
    size: int = 0
    """The bytes of its message. The service fills in this and `id`."""
