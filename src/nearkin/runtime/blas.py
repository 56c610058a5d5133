"""Hold the linear algebra library to one thread, so that its rounding is always the same."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import threadpoolctl

from nearkin.runtime.locks import Lock

_lock = Lock()
_users: list[Any] = []


@functools.cache
def _controller() -> Any:
    return threadpoolctl.ThreadpoolController()


@contextlib.contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit is the whole process's, so the last of several users lifts it."""
    with _lock.here():
        _users.append(_users[0] if _users else _controller().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _lock.here():
            limit = _users.pop()
            if not _users:
                limit.restore_original_limits()
