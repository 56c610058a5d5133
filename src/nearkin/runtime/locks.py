"""Locks that a forked child can take, though it lacks the thread that held them."""

import functools
import os
import sys
import threading
from typing import TYPE_CHECKING, Any

__all__ = ["Lock", "cached_property"]


class Lock:
    """Whatever it guards must stay usable if its holder stops at any line, as Ctrl-C asks too."""

    def __init__(self) -> None:
        self._by_process: dict[int, threading.RLock] = {}

    def here(self) -> threading.RLock:
        return self._by_process.setdefault(os.getpid(), threading.RLock())

    def __reduce__(self) -> tuple[Any, ...]:
        return Lock, ()


if TYPE_CHECKING or sys.version_info >= (3, 12):
    from functools import cached_property
else:

    class cached_property(functools.cached_property):
        """Python 3.11's own holds one lock for all instances while it computes."""

        def __get__(self, instance: Any, owner: Any = None) -> Any:
            if instance is None:
                return self
            return vars(instance).setdefault(self.attrname, self.func(instance))
