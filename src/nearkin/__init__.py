"""Exact, fast k-nearest neighbours."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nearkin.search.index import Index

__version__ = "0.1.0"
__all__ = ["Index"]

# Numba and scikit-learn take a second to import, so each name is loaded when first used.
_HOMES = {"Index": "search.index"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'nearkin' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"nearkin.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
