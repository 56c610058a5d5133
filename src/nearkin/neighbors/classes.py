"""Classes of any type, as numbers from 0."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from nearkin.search.validation import WHOLE
from nearkin.tables.labels import as_labels, is_missing


def encode_classes(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the classes in order, and each label's place among them."""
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


def are_right(y: Any, predicted: np.ndarray, classes: Any) -> np.ndarray:
    """Say which rows have all their predicted labels equal to the true ones, of whatever type."""
    actual, predicted = np.asarray(as_labels(y)), np.asarray(predicted)
    if actual.size != predicted.size or len(actual) != len(predicted):
        raise ValueError(
            f"Found inconsistent numbers of samples: the predictions have shape {predicted.shape} "
            f"and y has {actual.shape}"
        )
    known = np.concatenate(classes, dtype=object) if isinstance(classes, list) else classes
    met, codes = encode_classes(actual.ravel())
    check_comparable(known, met)
    same = met.astype(object)[codes] == predicted.ravel().astype(object)
    return same.reshape(len(predicted), -1).all(axis=1)


def joined_classes(
    classes: np.ndarray, codes: np.ndarray, labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return `encode_classes` of some coded labels followed by some more."""
    met, new_codes = encode_classes(labels)
    check_alike(classes, met)
    kinds = {classes.dtype.kind, met.dtype.kind}
    small = kinds <= set("iuf") and all((np.abs(part) < WHOLE).all() for part in (classes, met))
    alike = len(kinds) == 1 or small  # NumPy would round large numbers, or turn them into words.
    both, places = encode_classes(np.concatenate([classes, met], dtype=None if alike else object))
    new = places[len(classes) :][new_codes]
    if len(both) == len(classes):
        return classes, np.append(codes, new)
    return both, np.append(places[codes], new)


def class_weights(
    choice: Any, classes: np.ndarray, codes: np.ndarray, sample_weight: np.ndarray | None
) -> np.ndarray:
    """Return a weight for each class. "balanced" gives every class the same total."""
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
