"""What may be a key."""

import collections
import numbers
from typing import Any

import numpy as np

from nearkin.runtime.tensors import to_host


def is_one_key(given: Any) -> bool:
    return isinstance(given, str | numbers.Number | bytes | None)


def as_keys(given: Any) -> np.ndarray:
    """Return one key or many as an array of `str`, or of `int`."""
    given = to_host(given)
    for method in ("to_pylist", "tolist", "to_list"):
        given = getattr(given, method)() if hasattr(given, method) else given
    keys = [given] if is_one_key(given) else list(given)
    if set(map(type, keys)) not in ({str}, {int}):
        keys = [_plain(key) for key in keys]
        if odd := [key for key in keys if type(key) is not type(keys[0])]:
            raise TypeError(f"keys must be all text or all numbers, not {keys[0]!r} and {odd[0]!r}")
    return np.fromiter(keys, object, len(keys))


def _plain(key: Any) -> str | int:
    if isinstance(key, str):
        return str(key)
    if isinstance(key, bool) or not isinstance(key, numbers.Integral):
        raise TypeError(f"a key must be a string or a whole number, not {key!r}")
    return int(key)


def check_ordered(given: Any, what: str) -> None:
    if isinstance(given, set | frozenset):
        raise TypeError(
            f"{what} cannot be a set, which has no order to pair with rows; pass a list"
        )


def check_distinct(keys: np.ndarray) -> None:
    if len(set(keys)) < len(keys):
        ((key, count),) = collections.Counter(keys).most_common(1)
        raise ValueError(f"the key {key!r} is given {count} times; each row needs its own")
