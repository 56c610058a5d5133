"""Estimators to files and back."""

import abc
import os
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

import nearkin
from nearkin.storage import archive


class Savable(BaseEstimator, abc.ABC):
    def _keep(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's arguments untouched, as scikit-learn's conventions ask."""
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    @abc.abstractmethod
    def _stored(self) -> dict[str, Any]:
        """What the fit learnt, as arrays and plain values."""

    @abc.abstractmethod
    def _restore(self, stored: dict[str, Any]) -> None: ...

    def _nameless_settings(self) -> dict[str, Any]:
        """The settings that give this model again from rows that have lost their columns' names."""
        return dict(self.get_params(deep=False))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model, training rows included, to one file for `nearkin.load`."""
        check_is_fitted(self)
        kind = type(self).__name__
        if kind not in nearkin.__all__ or getattr(nearkin, kind) is not type(self):
            raise TypeError(f"cannot save a {kind}: a saved file holds no code, so no subclass")
        settings = self._nameless_settings() | {"device": None}  # so that it opens anywhere
        archive.save(path, kind, {"settings": settings, "fitted": self._stored()})


def load(path: str | os.PathLike[str]) -> Any:
    """Open a model that `save` wrote. The file holds only data, so no code of its own is run."""
    with archive.opened(path) as (kind, content):
        made: Any = getattr(nearkin, kind) if kind in nearkin.__all__ else None
        if not (isinstance(made, type) and issubclass(made, Savable)):
            raise archive.WrongKind(
                f"{os.fspath(path)} holds no model; for an index, use Index.load"
            )
        model = made(**content["settings"])
        model._restore(content["fitted"])
        return model
