"""A checksum shows that a file is as it was written, and these that it was written rightly."""

import math
import types
from typing import Any, NotRequired, Union, get_args, get_origin, is_typeddict

import numpy as np


def require(holds: Any, what: str) -> None:
    if not holds:
        raise ValueError(f"wrong {what}")


def check_fields(record: Any, schema: Any) -> None:
    """Refuse a record that is not as a `TypedDict` of the format says, and name the field."""
    for name, kind in schema.__annotations__.items():
        if is_typeddict(kind):
            check_fields(record[name], kind)
        else:
            require(_has_field(record, name, kind), name)


def record_of(source: Any, schema: Any) -> Any:
    """Take the attributes that the schema names. If one is renamed, saving fails loudly."""
    return {name: getattr(source, name) for name in schema.__annotations__}


def in_schema_order(record: Any, schema: Any) -> list[Any]:
    check_fields(record, schema)
    return [record[name] for name in schema.__annotations__]


def _has_field(record: dict[str, Any], name: str, kind: Any) -> bool:
    if get_origin(kind) is NotRequired:
        return name not in record or _is_of(record[name], get_args(kind)[0])
    return name in record and _is_of(record[name], kind)


def _is_of(value: Any, kind: Any) -> bool:
    outer, inner = get_origin(kind), get_args(kind)
    if outer in (types.UnionType, Union):
        return any(_is_of(value, each) for each in inner)
    if is_typeddict(kind):
        fields = kind.__annotations__.items()
        return isinstance(value, dict) and all(_has_field(value, *field) for field in fields)
    if outer is None:
        return kind is Any or (isinstance(value, kind) and (kind is not int or type(value) is int))
    if not isinstance(value, outer):
        return False
    if outer is dict:
        return all(_is_of(k, inner[0]) and _is_of(v, inner[1]) for k, v in value.items())
    if inner[0] is str:  # A column may have a million levels.
        return set(map(type, value)) <= {str}
    return all(_is_of(item, inner[0]) for item in value)


def check_array(
    values: Any, what: str, kinds: str, count: int, low: float = -math.inf, high: float = math.inf
) -> None:
    """Require `count` finite numbers of one of NumPy's `kinds`, from `low` and under `high`."""
    listed = isinstance(values, np.ndarray) and values.shape == (count,)
    require(listed and values.dtype.kind in kinds, what)
    require((np.isfinite(values) & (values >= low) & (values < high)).all(), what)


def check_exactly(values: Any, dtype: Any, *shape: int) -> None:
    """Require the very dtype and shape that a kernel will take for granted."""
    require(values.dtype == dtype and values.shape == shape and values.flags.c_contiguous, "array")


def check_places(values: Any, dtype: Any, count: int, low: int, high: int) -> None:
    """Require `count` numbers that a kernel will use as places, from `low` and under `high`."""
    check_exactly(values, dtype, count)
    require(not count or low <= values.min() <= values.max() < high, "places")
