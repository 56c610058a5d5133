"""A pytest plug-in that runs scikit-learn's own neighbour tests on nearkin's classes."""

import inspect

import pytest
import sklearn.neighbors
import sklearn.neighbors._base

# scikit-learn's other estimators are built on its mixin, so they are loaded before the swap.
import sklearn.cluster  # isort: skip
import sklearn.manifold  # isort: skip

import nearkin
from nearkin.estimators.mixins import KNeighborsMixin

SWAPPED = [name for name in nearkin.__all__ if name in sklearn.neighbors.__all__]

# Each of these asserts on something that is scikit-learn's own business.
EXPECTED_FAILURES = {
    "test_k_and_radius_neighbors_duplicates": (
        "among equal rows it expects the order that scikit-learn's heap happens to leave; "
        "here the lower row wins"
    ),
}

for name in SWAPPED:
    setattr(sklearn.neighbors, name, getattr(nearkin, name))
sklearn.neighbors._base.KNeighborsMixin = KNeighborsMixin


def pytest_collection_modifyitems(config, items):
    for module in {item.module for item in items}:
        used = [getattr(module, name) for name in SWAPPED if hasattr(module, name)]
        assert used, f"{module.__name__} uses none of the swapped names"
        for swapped in [*used, *(getattr(sklearn.neighbors, name) for name in SWAPPED)]:
            assert swapped.__module__.partition(".")[0] == "nearkin", f"{swapped} was not swapped"
    private = [item for item in items if "._fit_method" in inspect.getsource(item.function)]
    config.hook.pytest_deselected(items=private)
    items[:] = [item for item in items if item not in private]
    expected = [item for item in items if item.originalname in EXPECTED_FAILURES]
    assert len(expected) <= 0.02 * len(items)
    for item in expected:
        item.add_marker(pytest.mark.xfail(reason=EXPECTED_FAILURES[item.originalname], strict=True))
