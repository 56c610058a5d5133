"""Compiled kernels, kept on disk between processes."""

import contextlib
import hashlib
import importlib.util
import marshal
import os
import pickle
import pkgutil
import sys
import uuid
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps

from nearkin.search import kernels
from nearkin.search.kernels.cpu import LAYOUT_NAME


def _edition() -> bytes:
    """A digest of all that the machine code depends on: a kernel inlines other files' helpers.

    It reads bytecode, since a frozen or zipped program has no source files. Where even that is
    hidden, no other process shares the digest, so that nothing is taken from the cache.
    """
    digest = hashlib.sha256(f"{numba.__version__} {llvmlite.__version__}".encode())
    try:
        modules = pkgutil.iter_modules(kernels.__path__, f"{kernels.__name__}.")
        codes = [_code_of(name) for name in sorted(module.name for module in modules)]
    except (AttributeError, ImportError):
        codes = []
    if not codes or None in codes:
        return uuid.uuid4().bytes
    digest.update(marshal.dumps(codes, 2))  # Later versions depend on what else is in memory.
    return digest.digest()


def _code_of(module: str) -> Any:
    spec: Any = importlib.util.find_spec(module)
    return spec.loader.get_code(module)


_EDITION = _edition()


class DiskCache(FunctionCache):
    """One self-contained file for each variant, in the folder that Numba would use.

    Numba's own cache watches one source file only, and its shared index can pair a signature
    with the wrong code when two processes compile at once.
    """

    def _path(self, signature: Any, context: Any) -> Path:
        target = (signature, context.codegen().magic_tuple(), LAYOUT_NAME, sys.version)
        variant = hashlib.sha256(repr(target).encode()).hexdigest()[:20]
        name = f"{self._py_func.__module__.rpartition('.')[2]}.{self._py_func.__name__}"
        return Path(self.cache_path, f"{name}-{variant}.nbc")

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            stored = self._path(signature, context).read_bytes()
        except OSError:
            return None
        seal, code = stored[:32], stored[32:]
        if seal != hashlib.sha256(_EDITION + code).digest():  # out of date, or damaged
            return None
        return self._impl.rebuild(context, pickle.loads(code))

    def save_overload(self, signature: Any, result: Any) -> None:
        code = dumps(self._impl.reduce(result))
        path = self._path(signature, result.target_context)
        draft = path.with_suffix(f".{uuid.uuid4().hex}.tmp")
        try:
            draft.write_bytes(hashlib.sha256(_EDITION + code).digest() + code)
            os.replace(draft, path)
        except OSError:  # a full disk costs a compilation next time, and no more
            with contextlib.suppress(OSError):
                draft.unlink()
