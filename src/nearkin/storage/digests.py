"""A checksum of an array that is as quick as reading it, which zip's own is not."""

import numpy as np
import xxhash

from nearkin.runtime.threads import for_each, slices, thread_count

_PIECE = 2**24  # bytes


def digest_of(array: np.ndarray) -> str:
    """Return the XXH3 of its dtype, its shape and the XXH3 of each piece of its bytes."""
    data = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    pieces, digests = slices(len(data), _PIECE), {}

    def add(some: slice) -> None:
        digests[some.start] = xxhash.xxh3_64_digest(data[some].data)

    for_each(pieces, thread_count(None), add)
    heading = f"{array.dtype.str} {list(array.shape)}".encode()
    return xxhash.xxh3_64_hexdigest(heading + b"".join(digests[some.start] for some in pieces))
