"""Named arrays in the safetensors format, with a checksum. Model files and checkpoints are both of this kind."""

import hashlib
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

type Arrays = dict[str, NDArray[Any]]


class DamagedFile(ValueError):
    """The message completes a sentence that begins with the file's name."""


def encode_arrays(arrays: Arrays) -> bytes:
    arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    return safetensors.numpy.save({**arrays, "checksum": np.frombuffer(_checksum(arrays), np.uint8)})


def decode_arrays(data: bytes, expected: str) -> Arrays:
    """`expected` says what the file should be, for the error."""
    try:
        arrays = safetensors.numpy.load(data)
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise DamagedFile(f"is truncated, or is not {expected} ({error})") from None
    if "checksum" not in arrays:
        raise DamagedFile(f"is damaged, or is not {expected} (it has no checksum)")
    if arrays.pop("checksum").tobytes() != _checksum(arrays):
        raise DamagedFile("is damaged: its checksum does not match")
    return arrays


def _checksum(arrays: Arrays) -> bytes:
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.name} {'x'.join(map(str, array.shape))}\n".encode())
        digest.update(array.reshape(-1).data)
    return digest.digest()
