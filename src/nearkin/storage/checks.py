"""A checksum shows that a file is as it was written, and these that it was written rightly."""

import dataclasses
import math
import types
from typing import Any, TypeVar, get_args, get_origin

import numpy as np

Record = TypeVar("Record")


def require(holds: Any, what: str) -> None:
    if not holds:
        raise ValueError(f"wrong {what}")


def is_of(value: Any, kind: Any) -> bool:
    """`kind` is a class, or a union, list, tuple or dict of classes."""
    outer, inner = get_origin(kind), get_args(kind)
    if outer is types.UnionType:
        return any(is_of(value, each) for each in inner)
    if not isinstance(value, outer or kind):
        return False
    parts = (value, value.values()) if outer is dict else (value,)
    return all(set(map(type, part)) <= {each} for part, each in zip(parts, inner, strict=False))


def record_of(kind: type[Record], fields: dict[str, Any]) -> Record:
    """A dataclass whose fields are as its annotations say."""
    record = kind(**fields)
    for field in dataclasses.fields(record):  # type: ignore[arg-type]
        require(is_of(getattr(record, field.name), field.type), field.name)
    return record


def check_array(
    values: Any, what: str, kinds: str, count: int, low: float = -math.inf, high: float = math.inf
) -> None:
    """So many numbers of one of NumPy's `kinds`, finite, from `low` and under `high`."""
    listed = isinstance(values, np.ndarray) and values.shape == (count,)
    require(listed and values.dtype.kind in kinds, what)
    require((np.isfinite(values) & (values >= low) & (values < high)).all(), what)
