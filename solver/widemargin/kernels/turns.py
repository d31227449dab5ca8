"""Jobs that take turns at running Python, and overlap only in their long compiled calls.

NumPy lets go of the GIL in every call on more than a few hundred values, and must then wake whoever waits for it,
which costs ten times the call. A thread that waits for its turn is not waiting for the GIL, so it is not woken.
"""

import threading
from collections.abc import Callable
from typing import ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# A turn guards nothing, so nobody waits long for one: its holder may be in a long call, or have been interrupted.
_LONGEST_WAIT = 1e-3


class _ThreadState(threading.local):
    turn: "threading.Lock | None" = None
    holds_it = False


_state = _ThreadState()


def _switch_to(turn: "threading.Lock | None") -> None:
    if _state.holds_it and _state.turn:
        _state.holds_it = False
        _state.turn.release()
    _state.turn = turn
    _state.holds_it = turn is not None and turn.acquire(timeout=_LONGEST_WAIT)


def _with_turn(turn: "threading.Lock | None", function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    def run(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        outer = _state.turn
        if outer is turn:
            return function(*arguments, **keywords)
        try:
            _switch_to(turn)
            return function(*arguments, **keywords)
        finally:
            _switch_to(outer)

    return run


def in_turns(job: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """The same job, such that the threads that run it take turns."""
    return _with_turn(threading.Lock(), job)


def out_of_turn(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """The same long function, such that another thread has the turn meanwhile."""
    return _with_turn(None, function)
