"""Memory for kernels. What is derived from mapped rows goes in a file too, if it is large."""

import math
import mmap
import os
import tempfile
from typing import Any

import numpy as np

_LARGE = 2**26  # bytes
OVERRUN = 1024  # bytes that a vector load may read past the end


def aligned(size: int, dtype: Any) -> np.ndarray:
    """Return zeros that start on a cache line, followed by room for a vector load to run over."""
    length = size * np.dtype(dtype).itemsize
    raw = np.zeros(length + OVERRUN, np.uint8)
    return raw[-raw.ctypes.data % 64 :][:length].view(dtype)


def is_mapped(values: Any) -> bool:
    while isinstance(values, np.ndarray):
        values = values.base
    return isinstance(values, mmap.mmap)


def zeros_in_file(rows: Any, shape: tuple[int, ...], dtype: Any) -> np.ndarray | None:
    """Return zeros in a temporary file, or None if ordinary memory will do."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size < _LARGE or not is_mapped(rows):
        return None
    with tempfile.TemporaryFile() as file:
        if hasattr(os, "posix_fallocate"):  # a full disk is then an error, and not a signal
            os.posix_fallocate(file.fileno(), 0, size + OVERRUN)
        return (
            np.asarray(np.memmap(file, np.uint8, "w+", shape=size + OVERRUN))[:size]
            .view(dtype)
            .reshape(shape)
        )


def empty_beside(rows: Any, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    room = zeros_in_file(rows, shape, dtype)
    return np.empty(shape, dtype) if room is None else room
