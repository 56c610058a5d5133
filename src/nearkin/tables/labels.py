"""Labels of any type, and those by which users know their rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nearkin.runtime.tensors import to_host
from nearkin.search.validation import WHOLE, is_dask


def as_labels(y: Any) -> Any:
    """Return labels in a form that NumPy will not turn into words, or round to floats."""
    if isinstance(y, list | tuple):
        return np.fromiter(y, object, len(y)) if _need_objects(y) else y
    if not hasattr(y, "iloc") or is_dask(y):
        return y
    if y.ndim == 1:
        return np.asarray(y) if y.dtype.kind in "iu" and not y.hasnans else y
    mixed = len(set(y.dtypes)) > 1 and (y.select_dtypes("integer").abs() >= WHOLE).any(axis=None)
    return y.to_numpy(object) if mixed else y


def _need_objects(labels: Sequence[Any]) -> bool:
    kinds = set(map(type, labels))
    if any(issubclass(kind, str) for kind in kinds):
        return not kinds <= {str, np.str_}
    most = 2**63 if kinds == {int} else WHOLE
    return int in kinds and any(type(label) is int and abs(label) >= most for label in labels)


def is_missing(label: Any) -> bool:
    """Recognise None, and the markers that are not equal to themselves: NaN, NaT and NA."""
    return label is None or ((label == label) is not True and (label == label) is not np.True_)


def checked_names(row_names: Any, count: int) -> np.ndarray:
    names = np.array(as_labels(to_host(row_names)), object if isinstance(row_names, list) else None)
    if names.shape != (count,):
        raise ValueError(f"row_names has shape {names.shape}, but there are {count} rows")
    return names


def row_labels(X: Any) -> np.ndarray | None:
    """Return a pandas frame's index, unless it only counts the rows."""
    index = X.index if hasattr(X, "iloc") else None
    if index is None or (getattr(index, "start", 1) == 0 and index.step == 1):
        return None
    return index.to_numpy(copy=True)


def joined_labels(first: Any, second: Any, known: int, count: int) -> np.ndarray | None:
    """Join the labels of `known` rows and of `count` more. Rows that have none are numbered."""
    if first is None and second is None:
        return None
    first = np.arange(known) if first is None else first
    second = np.arange(known, known + count) if second is None else second
    return np.concatenate([first, second], dtype=None if first.dtype == second.dtype else object)
