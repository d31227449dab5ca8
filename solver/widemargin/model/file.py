"""The model file, as docs/model-file.md specifies it. Reading checks everything that compiled code relies on."""

import math
import os
from dataclasses import replace
from typing import Annotated, Any

import msgspec
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from widemargin.checksummed import Arrays, DamagedFile, decode_arrays, encode_arrays
from widemargin.errors import InputError, ModelFileError
from widemargin.kernels.expansion import Expansion
from widemargin.kernels.functions import Kernel
from widemargin.kernels.matrix import Matrix, as_matrix, stored_bytes, to_dense
from widemargin.model.decision import Decision
from widemargin.model.inputs import Inputs
from widemargin.model.migration import from_format_1
from widemargin.model.record import Record
from widemargin.model.schema import Schema
from widemargin.model.steps import Step, StepFunction
from widemargin.storage import read_file

FORMAT_VERSION = 2

type Contents = tuple[Inputs, Expansion, Decision, Record]


class _Version(msgspec.Struct):
    format_version: Annotated[int, msgspec.Meta(ge=1)]


class _StepHeader(msgspec.Struct, forbid_unknown_fields=True):
    function: StepFunction
    appends: bool


class _Header(_Version, forbid_unknown_fields=True, omit_defaults=True):
    kernel: Kernel
    single_precision: bool
    vector_count: Annotated[int, msgspec.Meta(ge=0)]
    schema: Schema
    decision: Decision
    record: Record
    steps: tuple[_StepHeader, ...] = ()


def encode(inputs: Inputs, expansion: Expansion, decision: Decision, record: Record) -> bytes:
    if not all(isinstance(label, str | int | float) for label in decision.classes):
        raise InputError("a model can be saved only if its labels are text, numbers or booleans")
    count = expansion.vectors.shape[0]
    steps = tuple(_StepHeader(step.function, step.appends) for step in inputs.steps)
    header = _Header(
        FORMAT_VERSION, expansion.kernel, expansion.single_precision, count, inputs.schema, decision, record, steps
    )
    arrays: Arrays = {
        "header": np.frombuffer(msgspec.json.encode(header), np.uint8),
        "intercepts": expansion.intercepts,
        **_matrix_arrays("vectors", expansion.vectors),
        **_matrix_arrays("coefficients", expansion.coefficients),
        **{f"inputs.{name}": array for name, array in inputs.arrays().items()},
    }
    for number, step in enumerate(inputs.steps):
        arrays |= _matrix_arrays(f"steps.{number}.matrix", step.matrix) | {f"steps.{number}.offset": step.offset}
    return encode_arrays(arrays)


def read(path: str | os.PathLike[str]) -> Contents:
    try:
        arrays = decode_arrays(read_file(path), "a widemargin model")
    except DamagedFile as error:
        raise ModelFileError(f"{path} {error}") from None
    try:
        text = arrays.pop("header").tobytes()
        version = msgspec.json.decode(text, type=_Version).format_version
        if version == 1:
            from_format_1(header := msgspec.json.decode(text), arrays)
            text = msgspec.json.encode(header)
        if version <= FORMAT_VERSION:
            return _contents(msgspec.json.decode(text, type=_Header), arrays)
    except KeyError as error:
        raise ModelFileError(f"{path} is invalid: it has no array {error}") from None
    except (msgspec.MsgspecError, ValueError, OverflowError, RecursionError) as error:
        raise ModelFileError(f"{path} is invalid: {error}") from None
    raise ModelFileError(f"{path} has format version {version}, newer than {FORMAT_VERSION}; upgrade widemargin")


def _matrix_arrays(name: str, matrix: Matrix) -> Arrays:
    dense_bytes, sparse_bytes = stored_bytes(matrix)
    if dense_bytes <= sparse_bytes:
        return {name: to_dense(matrix)}
    sparse = csr_array(matrix)
    return {
        f"{name}.starts": sparse.indptr.astype(np.min_scalar_type(sparse.nnz)),
        f"{name}.columns": sparse.indices.astype(np.min_scalar_type(sparse.shape[1])),
        f"{name}.values": sparse.data,
    }


def _require(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def _take_floats(arrays: Arrays, name: str) -> NDArray[Any]:
    array = arrays.pop(name)
    _require(array.dtype in (np.float32, np.float64), f"{name} is not float32 or float64")
    _require(np.isfinite(array).all(), f"{name} holds NaN or infinity")
    return array


def _take_matrix(arrays: Arrays, name: str, shape: tuple[int, int]) -> Matrix:
    if name in arrays:
        matrix = _take_floats(arrays, name)
        _require(matrix.shape == shape, f"{name} has shape {matrix.shape}, not {shape}")
        return as_matrix(matrix)
    starts, columns = arrays.pop(f"{name}.starts"), arrays.pop(f"{name}.columns")
    _require(starts.dtype.kind == columns.dtype.kind == "u", f"the indices of {name} are not unsigned integers")
    parts = (
        _take_floats(arrays, f"{name}.values"),
        *(part.astype(np.int32 if part.max(initial=0) < 2**31 else np.int64) for part in (columns, starts)),
    )
    return as_matrix(csr_array(parts, shape=shape))


def _contents(header: _Header, arrays: Arrays) -> Contents:
    kernel, outputs = header.kernel, header.decision.output_count
    _require(math.isfinite(kernel.coef0) and 0 <= kernel.gamma < math.inf, "the kernel's parameters are out of range")
    _require(0 <= kernel.degree < 2**31, "the kernel's degree is out of range")
    input_names = [name for name in arrays if name.startswith("inputs.")]
    inputs = Inputs.restore(header.schema, {name[7:]: _take_floats(arrays, name) for name in input_names})
    for number, step in enumerate(header.steps):
        offset = _take_floats(arrays, f"steps.{number}.offset").astype(np.float64)
        _require(offset.ndim == 1 and len(offset) and header.schema.source != "sparse", f"step {number} is misshapen")
        matrix = _take_matrix(arrays, f"steps.{number}.matrix", (len(offset), inputs.feature_count))
        added = Step(csr_array(matrix, dtype=np.float64), offset, step.function, step.appends)
        inputs = replace(inputs, steps=(*inputs.steps, added))
    intercepts = _take_floats(arrays, "intercepts").astype(np.float64)
    _require(intercepts.shape == (outputs,), f"there should be {outputs} intercepts")
    vectors = _take_matrix(arrays, "vectors", (header.vector_count, inputs.feature_count))
    coefficients = _take_matrix(arrays, "coefficients", (outputs, header.vector_count))
    _require(not arrays, f"it has unknown arrays: {', '.join(arrays)}")
    expansion = Expansion(
        kernel, vectors, csr_array(coefficients, dtype=np.float64), intercepts, header.single_precision
    )
    return inputs, expansion, header.decision, header.record
