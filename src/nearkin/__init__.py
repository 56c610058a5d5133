"""Exact, fast k-nearest neighbours."""

import importlib
from typing import TYPE_CHECKING, Any

from nearkin.storage import old_pickles

if TYPE_CHECKING:
    from nearkin.estimators.auto import AutoKNNClassifier as AutoKNNClassifier
    from nearkin.estimators.auto import AutoKNNRegressor as AutoKNNRegressor
    from nearkin.estimators.base import load as load
    from nearkin.estimators.choosing import choose_k as choose_k
    from nearkin.estimators.classifiers import KNeighborsClassifier as KNeighborsClassifier
    from nearkin.estimators.classifiers import (
        RadiusNeighborsClassifier as RadiusNeighborsClassifier,
    )
    from nearkin.estimators.pipelines import explain as explain
    from nearkin.estimators.regressors import KNeighborsRegressor as KNeighborsRegressor
    from nearkin.estimators.regressors import RadiusNeighborsRegressor as RadiusNeighborsRegressor
    from nearkin.estimators.unsupervised import KNeighborsTransformer as KNeighborsTransformer
    from nearkin.estimators.unsupervised import NearestNeighbors as NearestNeighbors
    from nearkin.estimators.unsupervised import (
        RadiusNeighborsTransformer as RadiusNeighborsTransformer,
    )
    from nearkin.estimators.unsupervised import kneighbors_graph as kneighbors_graph
    from nearkin.estimators.unsupervised import radius_neighbors_graph as radius_neighbors_graph
    from nearkin.explanation.evidence import Neighbor as Neighbor
    from nearkin.search.index import Index as Index
    from nearkin.search.results import Neighbors as Neighbors
    from nearkin.search.results import Plan as Plan
    from nearkin.search.results import RadiusNeighbors as RadiusNeighbors
    from nearkin.show.results import Curve as Curve
    from nearkin.show.results import Evaluation as Evaluation
    from nearkin.show.results import Explanation as Explanation

__version__ = "0.4.0"

# Numba and scikit-learn take a second to import, so each name is loaded when first used.
_MODULES = {
    "estimators.auto": ("AutoKNNClassifier", "AutoKNNRegressor"),
    "estimators.base": ("load",),
    "estimators.choosing": ("choose_k",),
    "estimators.classifiers": ("KNeighborsClassifier", "RadiusNeighborsClassifier"),
    "estimators.pipelines": ("explain",),
    "estimators.regressors": ("KNeighborsRegressor", "RadiusNeighborsRegressor"),
    "estimators.unsupervised": (
        "KNeighborsTransformer",
        "NearestNeighbors",
        "RadiusNeighborsTransformer",
        "kneighbors_graph",
        "radius_neighbors_graph",
    ),
    "explanation.evidence": ("Neighbor",),
    "search.index": ("Index",),
    "search.results": ("Neighbors", "Plan", "RadiusNeighbors"),
    "show.results": ("Curve", "Evaluation", "Explanation"),
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = sorted(_HOMES)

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

old_pickles.install()


def __getattr__(name: str) -> Any:
    if name in _LEFT_TO_SKLEARN:
        return getattr(importlib.import_module("sklearn.neighbors"), name)
    if name not in _HOMES:
        raise AttributeError(f"module 'nearkin' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"nearkin.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
