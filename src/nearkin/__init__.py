"""Exact, fast k-nearest neighbours."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nearkin.estimators.auto import AutoKNNClassifier, AutoKNNRegressor
    from nearkin.estimators.choosing import choose_k
    from nearkin.estimators.classifiers import KNeighborsClassifier, RadiusNeighborsClassifier
    from nearkin.estimators.regressors import KNeighborsRegressor, RadiusNeighborsRegressor
    from nearkin.estimators.saving import load
    from nearkin.estimators.unsupervised import (
        KNeighborsTransformer,
        NearestNeighbors,
        RadiusNeighborsTransformer,
        kneighbors_graph,
        radius_neighbors_graph,
    )
    from nearkin.search.index import Index

__version__ = "0.4.0"
__all__ = [
    "AutoKNNClassifier",
    "AutoKNNRegressor",
    "Index",
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "NearestNeighbors",
    "RadiusNeighborsClassifier",
    "RadiusNeighborsRegressor",
    "RadiusNeighborsTransformer",
    "choose_k",
    "kneighbors_graph",
    "load",
    "radius_neighbors_graph",
]

# Numba and scikit-learn take a second to import, so each name is loaded when first used.
_HOMES = {
    "AutoKNNClassifier": "estimators.auto",
    "AutoKNNRegressor": "estimators.auto",
    "choose_k": "estimators.choosing",
    "load": "estimators.saving",
    "Index": "search.index",
    "KNeighborsClassifier": "estimators.classifiers",
    "RadiusNeighborsClassifier": "estimators.classifiers",
    "KNeighborsRegressor": "estimators.regressors",
    "RadiusNeighborsRegressor": "estimators.regressors",
    "NearestNeighbors": "estimators.unsupervised",
    "KNeighborsTransformer": "estimators.unsupervised",
    "RadiusNeighborsTransformer": "estimators.unsupervised",
    "kneighbors_graph": "estimators.unsupervised",
    "radius_neighbors_graph": "estimators.unsupervised",
}

# The rest of sklearn.neighbors, handed on as it is, so that one import line can be changed whole.
_LEFT_TO_SKLEARN = (
    "VALID_METRICS",
    "VALID_METRICS_SPARSE",
    "BallTree",
    "KDTree",
    "KernelDensity",
    "LocalOutlierFactor",
    "NearestCentroid",
    "NeighborhoodComponentsAnalysis",
    "sort_graph_by_row_values",
)


def __getattr__(name: str) -> Any:
    if name in _LEFT_TO_SKLEARN:
        return getattr(importlib.import_module("sklearn.neighbors"), name)
    if name not in _HOMES:
        raise AttributeError(f"module 'nearkin' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"nearkin.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
