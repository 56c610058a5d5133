"""Plain Python values as JSON, with arrays set aside. Only the types listed here come back."""

import datetime
import decimal
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from nearkin.runtime.tensors import bfloat16, is_bfloat16, is_tensor, to_host

# By tag: the type, how it becomes text, and how it comes back.
_TEXTUAL: dict[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]] = {
    "float": (float, str, float),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "decimal": (decimal.Decimal, str, decimal.Decimal),
    "datetime": (datetime.datetime, datetime.datetime.isoformat, datetime.datetime.fromisoformat),
    "date": (datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
    "time": (datetime.time, datetime.time.isoformat, datetime.time.fromisoformat),
}


def encode(value: Any, arrays: list[np.ndarray], place: str) -> Any:
    """Whatever JSON has no form for becomes an object with one key, which names its type."""
    value = to_host(value) if is_tensor(value) else value
    if isinstance(value, np.generic) and value.dtype.kind not in "mM":
        value = value.item()
    if type(value) in (type(None), bool, int, str) or (
        type(value) is float and math.isfinite(value)
    ):
        return value
    if isinstance(value, list | tuple):
        plain = set(map(type, value)) <= {str, int}
        items = list(value) if plain else [encode(item, arrays, place) for item in value]
        return items if isinstance(value, list) else {"tuple": items}
    if isinstance(value, Mapping):
        pairs = ((key, item, key if isinstance(key, str) else place) for key, item in value.items())
        return {"dict": [[encode(k, arrays, place), encode(v, arrays, at)] for k, v, at in pairs]}
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype.kind in "OT":
            items = value.ravel().tolist()
            items = list(map(_or_its_text, items)) if place == "labels" else items
            return {"objects": [list(value.shape), encode(items, arrays, place)]}
        if isinstance(value, np.ndarray) and is_bfloat16(value):
            return {"bfloat16": encode(value.view(np.uint16), arrays, place)}
        arrays.append(np.asarray(value))
        return {"array" if isinstance(value, np.ndarray) else "scalar": len(arrays) - 1}
    if hasattr(value, "tocsr"):
        rows = value.tocsr()
        return {"sparse": encode([rows.data, rows.indices, rows.indptr, rows.shape], arrays, place)}
    for tag, (kind, to_text, _) in _TEXTUAL.items():
        if isinstance(value, kind):
            return {tag: to_text(value)}
    what = "a function" if callable(value) else f"an object of type {type(value).__name__}"
    raise TypeError(
        f"cannot save {place}, which holds {what}: a saved file holds only arrays and JSON, so "
        "that opening it runs no code"
    )


def _or_its_text(label: Any) -> Any:
    """Rows' labels are only for show, so the text of one that cannot be saved will do."""
    try:
        encode(label, [], "")
    except TypeError:
        return tuple(map(_or_its_text, label)) if isinstance(label, tuple) else str(label)
    return label


def decode(node: Any, array: Callable[[int], np.ndarray]) -> Any:
    if isinstance(node, list):
        if not {list, dict} & set(map(type, node)):
            return node
        return [decode(item, array) if isinstance(item, list | dict) else item for item in node]
    if not isinstance(node, dict):
        return node
    ((tag, body),) = node.items()
    if tag in ("array", "scalar"):
        return array(body) if tag == "array" else array(body)[()]
    if tag in _TEXTUAL:
        return _TEXTUAL[tag][2](body)
    parts = decode(body, array)
    if tag == "objects":
        return np.fromiter(parts[1], object, len(parts[1])).reshape(parts[0])
    if tag == "bfloat16":
        return parts.view(bfloat16())
    if tag == "sparse":
        from scipy.sparse import csr_array

        rows = csr_array(tuple(parts[:3]), parts[3])
        rows.check_format()
        return rows
    return {"tuple": tuple, "dict": dict}[tag](parts)
