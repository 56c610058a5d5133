"""What every estimator shares: it holds one model, and saves it."""

import abc
import dataclasses
import os
from typing import Any, ClassVar, Self

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

import nearkin
from nearkin.neighbors.model import Model
from nearkin.runtime import tensors
from nearkin.storage import archive, format1, old_pickles


class Estimator(BaseEstimator, abc.ABC):
    """Its settings are the fields of a dataclass. A call that fails leaves its model as it was."""

    _model: Any
    _FIXED_BY_FIT: ClassVar[tuple[str, ...]] = ()  # settings that matter to a restored model
    _FORMAT: ClassVar[int] = format1.VERSION
    _DOC_PARTS: ClassVar[dict[str, str]] = {}

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for name, text in cls._DOC_PARTS.items():
            cls.__doc__ = cls.__doc__ and cls.__doc__.replace(f"{{{name}}}", text)

    @abc.abstractmethod
    def _check(self, settings: dict[str, Any]) -> None: ...

    @abc.abstractmethod
    def _attributes(self, model: Any) -> dict[str, Any]:
        """Return the fitted attributes that show this model."""

    @abc.abstractmethod
    def _inputs(self, model: Any, X: Any) -> Any:
        """Check new rows, and return them as the model's features take them."""

    @abc.abstractmethod
    def _to_stored(self, model: Any) -> Any: ...

    @abc.abstractmethod
    def _from_stored(self, stored: Any, settings: dict[str, Any]) -> Model: ...

    def _settings(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def _fitted_model(self) -> Any:
        if "_model" not in vars(self):
            if "_stored" in vars(self):  # A subclass has taken a pickle's state as it came.
                Estimator.__setstate__(self, self.__dict__)
            check_is_fitted(self)
        return self._model

    def _adopt(self, model: Model) -> Self:
        attributes = self._attributes(model)
        self.__dict__.update(attributes, _model=model, _derived=attributes)
        if "feature_names_in_" not in attributes:
            self.__dict__.pop("feature_names_in_", None)
        return self

    def _become(self, fitted: Self) -> Self:
        """Take the state of a copy, on which a call of several steps has gone well."""
        self.__dict__.update(vars(fitted))
        if "feature_names_in_" not in vars(fitted):
            self.__dict__.pop("feature_names_in_", None)
        return self

    def _delivered(self, model: Model, result: Any, X: Any) -> Any:
        """Turn an array, or a list of them, into tensors if the question came as one."""
        device = model.features.home if X is None else tensors.device_of(X)
        if isinstance(result, list):
            return [tensors.on_device(part, device) for part in result]
        return tensors.on_device(result, device)

    def _content(self, model: Model) -> dict[str, Any]:
        fixed = {
            name: model.settings[name] for name in self._FIXED_BY_FIT if name in model.settings
        }
        return {"settings": fixed, "fitted": self._to_stored(model)}

    def _restore(self, stored: dict[str, Any]) -> Self:
        settings = self._settings() | stored["settings"]
        return self._adopt(self._from_stored(stored["fitted"], settings))

    def _saved(self, settings: dict[str, Any]) -> tuple[dict[str, Any], int]:
        """Return the settings to write, and the first format that holds them."""
        return settings, self._FORMAT

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to one file, whole or not at all, for `nearkin.load`.

        Parameters
        ----------
        path : str or path
            The file to write. It holds the training rows.

        Raises
        ------
        TypeError
            If the model holds a function or is of a subclass, since a file holds no code.

        Examples
        --------
        >>> import nearkin
        >>> model = nearkin.KNeighborsClassifier(3).fit([[0], [1], [8], [9]], list("aabb"))
        >>> model.save("model.nearkin")
        """
        stored, kind = self._content(self._fitted_model()), type(self).__name__
        if kind not in nearkin.__all__ or getattr(nearkin, kind) is not type(self):
            raise TypeError(f"cannot save a {kind}: a saved file holds no code, so no subclass")
        # With no device, it opens anywhere.
        settings, version = self._saved(self._settings() | stored["settings"] | {"device": None})
        fitted = {name: value for name, value in stored["fitted"].items() if name != "home"}
        archive.save(path, kind, {"settings": settings, "fitted": fitted}, version)

    def __getstate__(self) -> dict[str, Any]:
        state = self.__dict__.copy()
        state.pop("_growth", None)
        if model := state.pop("_model", None):
            # The model gives its attributes again, but not any that have been overwritten.
            for name, value in state.pop("_derived").items():
                if name in state and state[name] is value:
                    del state[name]
            state["_stored"] = {"version": self._FORMAT, **self._content(model)}
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = old_pickles.upgraded_estimator(state).copy()
        stored = state.pop("_stored", None)
        self.__dict__ = state.copy()
        if stored:
            archive.check_version(stored["version"], "the pickle")
            self._restore(stored).__dict__.update(state)

    def __copy__(self) -> Self:
        """The copy shares the model, which never changes, but not the lock for growing it."""
        other = object.__new__(type(self))
        other.__dict__.update(vars(self))
        other.__dict__.pop("_growth", None)
        return other

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self) or "_stored" in vars(self)


def load(path: str | os.PathLike[str]) -> Estimator:
    """Open a model that `save` wrote. The file holds only data, so no code of its own is run.

    Parameters
    ----------
    path : str or path
        The file to open.

    Returns
    -------
    estimator
        A fitted estimator of the class that was saved.

    Raises
    ------
    ValueError
        If the file is damaged, holds an index, or is in a newer format.

    Examples
    --------
    >>> import nearkin
    >>> model = nearkin.KNeighborsClassifier(3).fit([[0], [1], [8], [9]], list("aabb"))
    >>> model.save("model.nearkin")
    >>> nearkin.load("model.nearkin").predict([[2]]).tolist()
    ['a']
    """
    with archive.opened(path) as (kind, content):
        made: Any = getattr(nearkin, kind) if kind in nearkin.__all__ else None
        if not (isinstance(made, type) and issubclass(made, Estimator)):
            raise archive.WrongKind(
                f"{os.fspath(path)} holds no model; for an index, use Index.load"
            )
        estimator = made(**content["settings"])
        estimator._check(content["settings"])
        return estimator._restore(content)
