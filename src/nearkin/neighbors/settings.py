"""Check a model's settings against a table of rules."""

import math
import numbers
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from nearkin.search.validation import ParameterError


class Rule(NamedTuple):
    holds: Callable[[Any], bool]
    words: str  # for what a value must be


def one_of(*names: str | None, besides: Any = (), words: str = "") -> Rule:
    """Allow these names, and any value of the types `besides`, which `words` describe."""

    def holds(value: Any) -> bool:
        return value in names if isinstance(value, str | None) else isinstance(value, besides)

    *choices, last = [*filter(None, [words]), *map(repr, names)]
    return Rule(holds, f"{', '.join(choices)} or {last}")


def whole(allowed: Callable[[Any], bool], words: str) -> Rule:
    """Allow None too."""
    return Rule(lambda n: n is None or (isinstance(n, numbers.Integral) and allowed(n)), words)


COUNT = whole(lambda count: count >= 1, "a whole number from 1")
POSITIVE = Rule(
    lambda x: isinstance(x, numbers.Real) and 0 < float(x) < math.inf, "a number above 0"
)


def check_settings(settings: Mapping[str, Any], rules: Mapping[str, Rule], subject: str) -> None:
    """`subject` opens the message, with {} for the setting's name."""
    for name, value in settings.items():
        if name in rules and not rules[name].holds(value):
            raise ParameterError(
                f"{subject.format(name)} must be {rules[name].words}, not {value!r}"
            )
