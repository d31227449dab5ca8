"""CuPy's place, taken by array-api-strict on a device that is not its default.

There an array cannot meet a NumPy array, or one from another device, and cannot be read as one. So any transfer but
the two that are counted here fails, as does any function that is not in the array API standard.
"""

from contextlib import AbstractContextManager, nullcontext
from types import SimpleNamespace

import array_api_strict as xp
import numpy as np


class _Card(xp.Device, AbstractContextManager):
    def __exit__(self, *_):
        pass


class StrictCupy:
    """`cupy`, `cupyx` and `array_api_compat.cupy`, as far as the product uses them."""

    ndarray = type("ndarray", (), {})  # SciPy and scikit-learn ask any `cupy` that has been imported for this.

    def __init__(self):
        self.card, self.uploads, self.downloads = _Card("device1"), [], []
        self.card.mem_info = (2**29, 2**29)
        self.cuda = SimpleNamespace(Device=lambda _: self.card, Stream=SimpleNamespace(null=nullcontext()))

    def __getattr__(self, name):
        return getattr(xp, name)

    def asarray(self, array, device):
        self.uploads.append(array.size)
        return xp.asarray(array, device=device, copy=True)

    empty_pinned = staticmethod(np.empty)

    def asnumpy(self, array, out=None):
        assert array.device == self.card
        self.downloads.append(array.size)
        on_host = np.from_dlpack(array.to_device(xp.Device("CPU_DEVICE")))
        if out is None:
            return on_host
        assert (out.shape, out.dtype) == (on_host.shape, on_host.dtype)
        out[...] = on_host
        return out

    def use_tf32(self):
        """Cut the float32 factors of every matrix product to 11 bits."""

        def cut(array):
            if array.dtype != xp.float32:
                return array
            bits = np.ascontiguousarray(self.asnumpy(array)).view(np.uint32) & np.uint32(0xFFFFE000)
            return self.asarray(bits.view(np.float32), self.card)

        self.matmul = lambda left, right: xp.matmul(cut(left), cut(right))
