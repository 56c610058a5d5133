"""How a model answers, in one sentence."""

import numpy as np

from nearkin.neighbors import weights
from nearkin.neighbors.features import Features
from nearkin.neighbors.model import Model
from nearkin.tuning.adjusted_model import AdjustedModel

_PROPER_NAMES = ("euclidean", "manhattan", "chebyshev", "minkowski", "mahalanobis", "hamming")
_SCALED = {"standard": "standardised", "rank": "ranked", "range": "0-to-1", "learned": "rescaled"}
_WEIGHTS = {"uniform": "equal weight", "distance": "weight 1/distance"}


def _metric_name(features: Features) -> str:
    name = features.metric if isinstance(features.metric, str) else "a custom"
    proper = name.capitalize() if name in _PROPER_NAMES else name.replace("_", " ")
    p = features.parameters.get("p")
    return f"{proper} (p={p:g})" if name in ("minkowski", "p") and p else proper


def method_of(model: Model) -> str:
    features, vote = model.features, model.vote
    who = f"Those within {vote.radius:g}" if vote.by_radius else f"The {vote.k} nearest"
    weighted = features.importances is not None and np.ptp(features.importances) > 0
    kinds = ", ".join(filter(None, [_SCALED.get(features.scaling), "weighted" * bool(weighted)]))
    weighting = weights.name_of(vote.weighting)
    return (
        f"{who.replace('The 1 ', 'The ')} of {model.samples.size:,} rows, "
        f"by {_metric_name(features)} distance{f' on {kinds} columns' * bool(kinds)}, "
        f"with {_WEIGHTS.get(weighting, f'{weighting} weights')}"
        f"{', each corrected for how it differs' * isinstance(model, AdjustedModel)}."
    )


def decision_of(model: Model) -> list[str]:
    """Say how a class is picked, if it is not simply the one with most votes."""
    factors, classes = model.vote.class_factors, model.output.classes
    if factors is None or classes is None:
        return []
    if len(classes) > 2:
        return ["Each class's votes are multiplied by its class weight before they are compared."]
    code = int(factors.argmax())
    return [
        f"{classes.tolist()[code]!r} wins from {factors.min() / factors.sum():.1%} of the vote."
    ]
