"""The border between nearkin and its users' programs."""

import inspect
import itertools
import traceback
import warnings
from typing import TypeVar

Class = TypeVar("Class", bound=type)


def public(kind: Class) -> Class:
    """Have pickles call a class `nearkin.Name`, so that its file can move."""
    kind.__module__ = "nearkin"
    return kind


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the first line outside nearkin, however deep the call."""
    frames = (frame for frame, _ in traceback.walk_stack(inspect.currentframe()))
    inside = itertools.takewhile(
        lambda f: f.f_globals.get("__name__", "").startswith("nearkin."), frames
    )
    warnings.warn(message, category, stacklevel=1 + len(list(inside)))
