"""The arrays that an engine builds, which are all that it needs to be assembled again."""

from typing import Any

import numpy as np

from nearkin.runtime.memory_maps import zeros_in_file
from nearkin.search.kernels.structs import aligned

Arrays = dict[str, Any]


def aligned_beside(rows: Any, size: int, dtype: Any) -> np.ndarray:
    """Return aligned zeros, which lie in a file if they are many and the rows do."""
    room = zeros_in_file(rows, (size,), dtype)
    return aligned(size, dtype) if room is None else room
