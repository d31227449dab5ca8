"""The Open Inference Protocol's tensors, as JSON and as bytes."""

import math
import struct
from typing import Annotated, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from widemargin.errors import InputError
from widemargin.model.schema import Header, Schema
from widemargin.text import listed, shown
from widemargin_service.inference.batching import MOST_BATCHED_ROWS
from widemargin_service.inference.request import Instances

Dimension = Annotated[int, msgspec.Meta(ge=0, le=2**31 - 1)]
type TensorValues = list[Any] | NDArray[Any]

_LENGTH = struct.Struct("<I")
_TYPES = {
    "BOOL": np.dtype("?"),
    **{f"UINT{8 * size}": np.dtype(f"<u{size}") for size in (1, 2, 4, 8)},
    **{f"INT{8 * size}": np.dtype(f"<i{size}") for size in (1, 2, 4, 8)},
    **{f"FP{8 * size}": np.dtype(f"<f{size}") for size in (2, 4, 8)},
    "BYTES": np.dtype(object),
}
_NAMES = {dtype: name for name, dtype in _TYPES.items()}


class TensorParameters(msgspec.Struct, omit_defaults=True, gc=False):
    binary_data_size: Dimension | None = None


class Tensor(msgspec.Struct, omit_defaults=True, gc=False):
    """`data` is flat or nested, in row-major order. A binary tensor has `binary_data_size` instead."""

    name: str
    shape: list[Dimension]
    datatype: Annotated[str, msgspec.Meta(extra_json_schema={"enum": list(_TYPES)})]
    data: list[Any] | None = None
    parameters: TensorParameters | None = None

    def error(self, text: str) -> InputError:
        return InputError(f"input {shown(self.name)}: {text}")


def datatype_of(array: NDArray[Any]) -> str:
    return _NAMES.get(array.dtype, "BYTES")


def check(tensor: Tensor) -> None:
    if tensor.datatype not in _TYPES:
        raise tensor.error(f"expected a datatype among {listed(list(_TYPES))}, but got {shown(tensor.datatype)}")
    if not 1 <= len(tensor.shape) <= 2:
        raise tensor.error(f"expected shape [rows, columns] or [rows], but got {len(tensor.shape)} dimensions")
    if min(tensor.shape) < 0:
        raise tensor.error(f"the shape {tensor.shape} has a negative dimension")


def from_bytes(tensor: Tensor, chunk: bytes | memoryview) -> TensorValues:
    """The values, flat. Numbers come as an array."""
    dtype, count = _TYPES[tensor.datatype], math.prod(tensor.shape)
    if dtype.hasobject:
        return _strings(tensor, chunk, count)
    if len(chunk) != (size := count * dtype.itemsize):
        raise tensor.error(f"{tensor.datatype} of shape {tensor.shape} takes {size} bytes, but got {len(chunk)}")
    array = np.frombuffer(chunk, dtype)
    return array.tolist() if tensor.datatype == "BOOL" else array


def flat(tensor: Tensor, data: TensorValues) -> TensorValues:
    shape = tensor.shape
    if not isinstance(data, list):
        if data.ndim == 2 and list(data.shape) != shape:
            raise tensor.error(f"the shape is {shape}, but the data's is {list(data.shape)}")
        data = data.ravel()
    elif len(shape) == 2 and data and type(data[0]) is list:
        for number, row in enumerate(data):
            if type(row) is not list or len(row) != shape[1]:
                raise tensor.error(f"shape {shape} needs a list of {shape[1]} values in row {number}")
        data = [value for row in data for value in row]
    if len(data) != math.prod(shape):
        raise tensor.error(f"shape {shape} needs {math.prod(shape)} values, but got {len(data)}")
    return data


def _strings(tensor: Tensor, chunk: bytes | memoryview, count: int) -> list[str]:
    """Each element is its length in four bytes, then its text."""
    strings: list[str] = []
    end = 0
    while len(strings) < count and end + _LENGTH.size <= len(chunk):
        start = end + _LENGTH.size
        end = start + _LENGTH.unpack_from(chunk, end)[0]
        strings.append(text_of(tensor, chunk[start:end], len(strings)))
    if len(strings) < count or end != len(chunk):
        raise tensor.error(f"its {len(chunk)} bytes are not {count} strings, each after its four-byte length")
    return strings


def text_of(tensor: Tensor, element: bytes | memoryview, position: int) -> str:
    try:
        return str(element, "utf-8")
    except UnicodeDecodeError:
        raise tensor.error(f"element {position} is not UTF-8") from None


def instances_of(inputs: list[tuple[Tensor, TensorValues]], schema: Schema, max_rows: int) -> tuple[Instances, int]:
    """The rows in one tensor of rows × columns, or in one for each named column, and their count. Values are flat."""
    if not inputs:
        raise InputError("the request has no inputs")
    (first, values), width = inputs[0], schema.width
    takes_vectors = any(column.role == "vector" for column in schema.columns)
    if len(inputs) > 1 or (width > 1 and _is_column(first) and first.name in Header(schema.names)):
        columns = {}
        for tensor, values in inputs:
            if tensor.name in columns:
                raise tensor.error("it is given twice")
            if not (_is_column(tensor) or takes_vectors) or tensor.shape[0] != first.shape[0]:
                raise tensor.error(f"expected a column of shape [{first.shape[0]}], but got {tensor.shape}")
            columns[tensor.name] = values if _is_column(tensor) else _vectors(tensor, values)
        return _as_rows(columns) if 0 < first.shape[0] <= MOST_BATCHED_ROWS else columns, first.shape[0]
    if takes_vectors and width == 1 and not _is_column(first):
        return {schema.names[0]: _vectors(first, values)}, first.shape[0]
    width = schema.whole_width if first.shape[-1] == schema.whole_width else width
    if first.shape[-1] != width and not (width == 1 and _is_column(first)):
        raise first.error(f"expected rows of {width} values, as shape [rows, {width}], but got {first.shape}")
    count = len(values) // width
    if not isinstance(values, list):
        return values.reshape(count, width), count
    # A request with too many rows is refused, so those need not be built.
    return [values[row * width : (row + 1) * width] for row in range(min(count, max_rows))], count


def _vectors(tensor: Tensor, values: TensorValues) -> TensorValues:
    length = tensor.shape[1]
    if not length:
        raise tensor.error(f"the shape {tensor.shape} holds no values")
    if isinstance(values, list):
        return [values[start : start + length] for start in range(0, len(values), length)]
    return values.reshape(-1, length)


def _as_rows(columns: dict[str, TensorValues]) -> Instances:
    """A few rows are read sooner by row than by column, and can then share a batch."""
    lists = [values if isinstance(values, list) else values.tolist() for values in columns.values()]
    if any(value != value for values in lists for value in values):  # NaN in a tensor has its own rule.
        return columns
    return [dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True)]


def _is_column(tensor: Tensor) -> bool:
    return len(tensor.shape) == 1 or tensor.shape[1] == 1


def to_bytes(array: NDArray[Any]) -> bytes:
    if datatype_of(array) != "BYTES":
        return array.tobytes()
    labels = array.tolist()
    texts = {label: str(label).encode() for label in set(labels)}
    elements = {label: _LENGTH.pack(len(text)) + text for label, text in texts.items()}
    return b"".join(map(elements.__getitem__, labels))
