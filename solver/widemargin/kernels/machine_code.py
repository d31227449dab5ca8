"""Where compiled code is kept between runs.

Numba's own cache raises at import when nothing is writable, ignores a read-only folder, shares one unlocked index
between processes, and misses edits to a callee in another file. This one names each entry after everything that went
into it, so an entry is never stale and needs no lock.
"""

import hashlib
import os
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from widemargin.atomic import atomic_writer


def cache_folder() -> Path:
    """NUMBA_CACHE_DIR if it is set, otherwise the user's cache folder."""
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111 (Path raises)
    return Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache) / "widemargin"


@cache
def _source_digest(package: Path) -> str:
    """A digest of a top-level package's files that hold compiled code."""
    sources = (file.read_bytes() for file in sorted(package.rglob("*.py")))
    return hashlib.sha256(b"".join(text for text in sources if b"numba" in text or b".compiler " in text)).hexdigest()


class MachineCodeCache(NullCache):  # type: ignore[misc]
    """The compiled forms of one function, one file for each signature and processor."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = f"{function.__module__}.{function.__qualname__}"
        own_package = Path(function.__code__.co_filename).parents[function.__module__.count(".") - 1]
        self._packages = Path(__file__).parents[1], own_package

    def _path(self, signature: Any, codegen: Any) -> Path:
        versions = (numba.__version__, llvmlite.__version__, sys.implementation.cache_tag)
        key = repr((versions, codegen.magic_tuple(), *map(_source_digest, self._packages), str(signature)))
        return cache_folder() / f"{self._name}-{hashlib.sha256(key.encode()).hexdigest()[:32]}"

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        try:
            payload = pickle.loads(self._path(signature, target_context.codegen()).read_bytes())
        except (OSError, EOFError, pickle.UnpicklingError):
            return None
        # Numba would also load every implementation that it has, which only compiling needs.
        rtsys.initialize(target_context)
        return CompileResult._rebuild(target_context, *payload)

    def save_overload(self, signature: Any, result: Any) -> None:
        path = self._path(signature, result.codegen)
        with suppress(OSError):  # With nowhere to write, the next process compiles again.
            path.parent.mkdir(parents=True, exist_ok=True)
            with atomic_writer(path) as stream:
                stream.write(dumps(result._reduce()))
