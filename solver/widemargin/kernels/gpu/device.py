"""The GPU, and what the array API standard leaves to each library: finding it, its memory, and copying from it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from widemargin.errors import InputError

type DeviceArray = Any

_WORKSPACE_SHARE = 16
_MOST_PINNED_BYTES = 1 << 26  # The system cannot swap it out, and CuPy keeps it.
_PROBE_SIZE = 256  # Large enough for cuBLAS to choose tensor cores if it may.

_turn = threading.Lock()


class Gpu:
    """The first that CUDA can see. Arrays are made and used only within `working`."""

    def __init__(self) -> None:
        try:
            self._cupy, self.xp = import_module("cupy"), import_module("array_api_compat.cupy")
            self._empty_pinned = import_module("cupyx").empty_pinned
        except ImportError as error:
            raise InputError("`device=\"cuda\"` needs CuPy: pip install 'widemargin[gpu]'") from error
        try:
            self.handle = self._cupy.cuda.Device(0)
            self._memory: int = self.handle.mem_info[1]
            self.has_true_float32 = self._keeps_float32_digits()
        except (ImportError, OSError, RuntimeError) as error:  # No driver, no card, or one of CUDA's libraries missing.
            cause = str(error).strip().partition("\n")[0]
            raise InputError(f'`device="cuda"` found no GPU that it can use: {cause}') from error
        self.workspace = self._memory // _WORKSPACE_SHARE
        """The bytes for one tile. It sets the order of sums, so it follows the card's size and not what is free."""

    @contextmanager
    def working(self) -> Iterator[None]:
        """Threads take turns, so that all of them need one workspace, and share a stream, which orders their work."""
        try:
            with _turn, self.handle, self._cupy.cuda.Stream.null:
                yield
        except MemoryError as error:
            raise InputError(
                f"too little of the GPU's {self._memory >> 20:,} MB is free for these rows, at 8 bytes a value; "
                'free some, or use `device="cpu"`'
            ) from error

    def upload(self, array: NDArray[Any]) -> DeviceArray:
        return self.xp.asarray(array, device=self.handle)

    def download(self, array: DeviceArray) -> NDArray[Any]:
        """Into page-locked memory, which CuPy reuses, and which the card writes to with no copy in between."""
        dtype = np.dtype(np.float32 if array.dtype == self.xp.float32 else np.float64)
        empty = self._empty_pinned if 0 < array.size * dtype.itemsize <= _MOST_PINNED_BYTES else np.empty
        on_host: NDArray[Any] = self._cupy.asnumpy(array, out=empty(array.shape, dtype))
        return on_host

    def _keeps_float32_digits(self) -> bool:
        """TF32 keeps 11 of a factor's 24 bits. CuPy and cuBLAS each have switches for it, so a product is tried."""
        numbers = np.full((_PROBE_SIZE, _PROBE_SIZE), 1 + 2.0**-23, np.float32)
        with self.working():
            product = self.xp.matmul(self.upload(numbers), self.upload(np.eye(_PROBE_SIZE, dtype=np.float32)))
            return np.array_equal(self.download(product), numbers)
