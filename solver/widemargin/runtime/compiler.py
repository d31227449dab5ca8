"""The decorators that all compiled code uses. Nothing is compiled until it is called."""

from collections.abc import Callable
from functools import cache
from typing import Any, cast

from numba.core import serialize
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import overload, register_jitable

from widemargin.runtime import backend
from widemargin.runtime.cache import MachineCodeCache
from widemargin.runtime.forks import hold_across_forks

# Numba calls this Python function while it boxes a returned array, and crashes if it raises. That is just where a
# Ctrl-C that came during the compiled call would be delivered. A cache hit runs no Python, so the signal waits.
serialize._numba_unpickle = cache(serialize._numba_unpickle)

hold_across_forks(global_compiler_lock._lock)

_OPTIONS = {"error_model": "numpy"}
# A helper allocates nothing, so it can do without reference counts, which are atomic and shared between threads.
_HELPER_OPTIONS = {**_OPTIONS, "_nrt": False}


class EntryPoint(backend.Function):
    """A function that Python calls. Compiled code calls a twin of it, which has no wrapper to unbox arguments."""

    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        self._twin = backend.callee(**_OPTIONS, **options)(function)
        super().__init__(function, **_OPTIONS, **options)
        self._cache = MachineCodeCache(function)

    @property
    def _numba_type_(self) -> Any:
        return self._twin._numba_type_

    def __reduce__(self) -> Any:
        """By name, as a plain function is pickled."""
        return self.py_func.__qualname__


def compiled[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and checks no bounds.

    It must not return a named tuple: building one runs Python, where a pending Ctrl-C would become a SystemError.
    """
    return cast(Function, EntryPoint(function, nogil=True))


def compiled_briefly[Function: Callable[..., Any]](function: Function) -> Function:
    """As `compiled`, but it keeps the GIL: getting that back from another thread would take longer than the call."""
    return cast(Function, EntryPoint(function))


def compiled_sums[Function: Callable[..., Any]](function: Function) -> Function:
    """As `compiled`, but sums may be regrouped into SIMD lanes, in an order that is fixed at compile time.

    A loop that sums must not also write to an array. LLVM would pick its SIMD or its scalar form by how far apart the
    arrays lie, and the last bit would change from run to run.
    """
    return cast(Function, EntryPoint(function, nogil=True, fastmath={"reassoc", "contract"}))


def helper[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that only compiled code calls, and that neither allocates nor returns an array."""
    return cast(Function, register_jitable(**_HELPER_OPTIONS)(function))


def by_first_argument(implementations: dict[type, Any]) -> Callable[..., Any]:
    """A helper that is chosen at compile time by the named tuple class of its first argument."""

    def chosen(*arguments: Any) -> Any:
        raise TypeError("only compiled code can call this function")

    @overload(chosen, strict=False, jit_options=_HELPER_OPTIONS)  # type: ignore[untyped-decorator]
    def choose(*arguments: Any) -> Any:
        return implementations[arguments[0].instance_class]

    return chosen
