"""Move a classifier's decision, by class weights or a threshold, and leave its shares alone."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, cast

import numpy as np

from nearkin.neighbors.classes import class_weights
from nearkin.neighbors.samples import Samples
from nearkin.neighbors.targets import Output
from nearkin.tuning.ranking import best_threshold, rarest


class Decision(NamedTuple):
    factors: np.ndarray | None = None  # by which each class's share is weighed
    threshold: dict[Any, float] | None = None  # the class, and the share from which it wins


def class_factors(output: Output, samples: Samples, class_weight: Any) -> np.ndarray | None:
    if class_weight is None or output.classes is None:
        return None
    order = samples.weights_or_ones().argsort()  # Sums then round alike.
    weights = samples.weights_or_ones()[order]
    factors = class_weights(class_weight, output.classes, output.values[order], weights)
    if not ((factors > 0) & (factors < np.inf)).all():
        raise ValueError("class_weight must be finite and above 0; drop a class's rows instead")
    return factors


def by_threshold(output: Output, given: Any, held_out: Callable[[], Any]) -> Decision:
    """`held_out` gives some rows' classes, weights and held-out shares, to choose a threshold."""
    labels = cast(np.ndarray, output.classes).tolist()
    if len(labels) != 2:
        raise ValueError(f"a threshold needs two classes, not {len(labels)}; use class weights")
    label, share = next(iter(given.items())) if isinstance(given, Mapping) else (None, given)
    if isinstance(given, Mapping) and label not in labels:
        raise ValueError(f"the threshold is for {label!r}, which is not one of {labels}")
    code = labels.index(label) if isinstance(given, Mapping) else rarest(output.values)
    if share == "f1":
        targets, weights, shares = held_out()
        share = best_threshold(targets == code, shares[code], weights).share
    factors = np.ones(2)
    factors[code] = (1 - share) / share * (1 + 1e-9)  # A share that just reaches it wins.
    return Decision(factors, {labels[code]: float(share)})
