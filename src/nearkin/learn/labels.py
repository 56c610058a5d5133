"""Labels of any type: those of classes, as numbers from 0, and those of rows."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nearkin.runtime.tensors import to_host
from nearkin.search.validation import WHOLE, is_dask


def as_labels(y: Any) -> Any:
    """In a form that NumPy will not turn into words, or round to floats."""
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


def encode(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The classes in order, and each label's place among them."""
    if labels.dtype.kind in "fmM":
        floats = labels.dtype.kind == "f"
        if len(odd := np.flatnonzero(~np.isfinite(labels))):
            raise ValueError(f"y has {labels[odd[0]]} at row {odd[0]}; NaN and inf are not classes")
        if floats and len(odd := np.flatnonzero(labels % 1)):
            raise ValueError(
                f"Unknown label type: continuous. y has {labels[odd[0]]} at row {odd[0]}; "
                "use a regressor for amounts"
            )
    if labels.dtype != object:
        return np.unique(labels, return_inverse=True)
    places: dict[Any, int] = {}
    codes = np.array([places.setdefault(label, len(places)) for label in labels.tolist()])
    for label, place in places.items():
        if is_missing(label):
            raise ValueError(
                f"y has {label} at row {np.argmax(codes == place)}; every row needs a class"
            )
    try:
        ordered = sorted(places)
    except TypeError:
        ordered = sorted(places, key=lambda label: (type(label).__name__, repr(label)))
    ranks = np.argsort([places[label] for label in ordered])
    return np.fromiter(ordered, object, len(ordered)), ranks[codes]


def check_alike(classes: np.ndarray, labels: np.ndarray) -> None:
    """A number and its text are surely meant as one class."""
    known = classes.tolist()
    spelt = {str(label): label for label in known}
    for label in set(labels.tolist()) - set(known):
        if str(label) in spelt:
            raise ValueError(
                f"y has {label!r}, where the class is {spelt[str(label)]!r}; convert y"
            )


def check_comparable(classes: np.ndarray, labels: np.ndarray) -> None:
    """Words tested against numbers would score 0, whatever the model."""
    check_alike(classes, labels)
    ours, theirs = (
        {isinstance(label, str) for label in set(a.tolist())} for a in (classes, labels)
    )
    if not ours & theirs:
        raise ValueError(
            f"y has labels such as {labels.tolist()[0]!r}, but the classes are such as "
            f"{classes.tolist()[0]!r}; convert y"
        )


def as_codes(y: Any, predicted: np.ndarray, classes: Any) -> tuple[np.ndarray, np.ndarray]:
    """True and predicted labels of any type, as numbers that are equal where the labels are."""
    actual, predicted = np.asarray(as_labels(y)), np.asarray(predicted)
    if actual.size != predicted.size or len(actual) != len(predicted):
        raise ValueError(
            f"Found inconsistent numbers of samples: the predictions have shape {predicted.shape} "
            f"and y has {actual.shape}"
        )
    known = np.concatenate(classes, dtype=object) if isinstance(classes, list) else classes
    check_comparable(known, encode(actual.ravel())[0])
    codes = joined_classes(*encode(predicted.ravel()), actual.ravel())[1]
    predicted, actual = codes.reshape(2, *predicted.shape)
    return actual, predicted


def joined_classes(
    classes: np.ndarray, codes: np.ndarray, labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`encode` of some coded labels followed by some more."""
    met, new_codes = encode(labels)
    check_alike(classes, met)
    kinds = {classes.dtype.kind, met.dtype.kind}
    small = kinds <= set("iuf") and all((np.abs(part) < WHOLE).all() for part in (classes, met))
    alike = len(kinds) == 1 or small  # NumPy would round large numbers, or turn them into words.
    both, places = encode(np.concatenate([classes, met], dtype=None if alike else object))
    new = places[len(classes) :][new_codes]
    if len(both) == len(classes):
        return classes, np.append(codes, new)
    return both, np.append(places[codes], new)


def is_missing(label: Any) -> bool:
    """None, and the markers that are not equal to themselves: NaN, NaT and pandas' NA."""
    return label is None or ((label == label) is not True and (label == label) is not np.True_)


def class_weights(
    choice: Any, classes: np.ndarray, codes: np.ndarray, sample_weight: np.ndarray | None
) -> np.ndarray:
    """A weight for each class. "balanced" gives every class the same total."""
    if isinstance(choice, Mapping):
        known = set(classes.tolist())
        if (unknown := set(choice) - known) and not known <= set(choice):
            raise ValueError(
                f"class_weight names {unknown.pop()!r}, which is not one of the classes "
                f"{classes.tolist()[:20]}"
            )
        return np.array([choice.get(label, 1) for label in classes.tolist()], np.float64)
    totals = np.bincount(codes, sample_weight, len(classes))
    return np.divide(
        totals.sum() / np.count_nonzero(totals),
        totals,
        out=np.zeros(len(classes)),
        where=totals > 0,
    )


def checked_names(row_names: Any, count: int) -> np.ndarray:
    names = np.array(as_labels(to_host(row_names)), object if isinstance(row_names, list) else None)
    if names.shape != (count,):
        raise ValueError(f"row_names has shape {names.shape}, but there are {count} rows")
    return names


def row_labels(X: Any) -> np.ndarray | None:
    """A pandas frame's index, unless it only counts the rows."""
    index = X.index if hasattr(X, "iloc") else None
    if index is None or (getattr(index, "start", 1) == 0 and index.step == 1):
        return None
    return index.to_numpy(copy=True)


def joined_labels(first: Any, second: Any, known: int, count: int) -> np.ndarray | None:
    """Those of `known` rows and `count` more. Rows that have none are numbered."""
    if first is None and second is None:
        return None
    first = np.arange(known) if first is None else first
    second = np.arange(known, known + count) if second is None else second
    return np.concatenate([first, second], dtype=None if first.dtype == second.dtype else object)


def name_of(y: Any) -> str:
    return str(getattr(y, "name", None) or "target")


def checked_weights(given: Any, count: int, name: str) -> np.ndarray:
    weights = np.array(given, np.float64)
    weights = np.full(count, weights) if weights.ndim == 0 else weights
    if weights.shape != (count,):
        raise ValueError(f"{name} has shape {weights.shape}, but there are {count} rows")
    if len(wrong := np.flatnonzero(~((weights >= 0) & (weights < np.inf)))):
        raise ValueError(
            f"{name} is {weights[wrong[0]]} at row {wrong[0]}; a weight must be finite and not "
            "negative"
        )
    if not weights.any():
        raise ValueError(f"{name} gives every row a weight of zero")
    return weights
