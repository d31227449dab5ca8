"""Locks that survive a fork. The child has one thread, so a lock that any other thread held would never be released."""

import functools
import os
import sys
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary


def after_fork(reset: Callable[[], object]) -> None:
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=reset)


def hold_across_forks(lock: Any) -> None:
    """Make a fork wait until no other thread holds `lock`, for state that must not be copied half changed."""
    if sys.platform != "win32":
        os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)


_computing: WeakValueDictionary[tuple[int, str | None], Any] = WeakValueDictionary()
after_fork(_computing.clear)


class _CachedProperty(functools.cached_property[Any]):  # noqa: TID251
    """One thread computes it while the others wait. With Python's own, each of them would compute it."""

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        if instance is None:
            return self
        with _computing.setdefault((id(instance), self.attrname), threading.RLock()):
            if self.attrname not in vars(instance):
                vars(instance)[self.attrname] = self.func(instance)
        return vars(instance)[self.attrname]


if TYPE_CHECKING:
    from functools import cached_property as cached_property  # noqa: TID251
else:
    cached_property = _CachedProperty
