"""Format 2: what an automatic model holds beyond format 1. All else is still in that format."""

from typing import Any, TypedDict

import numpy as np

from nearkin.storage import format1

VERSION = 2


class Circle(TypedDict):
    """The coding of a column whose kind is "weekday", "season" or "hour"."""

    contrast: float


class Dependence(TypedDict):
    groups: np.ndarray | None
    group_name: str
    times: np.ndarray | None
    time_name: str


class Additions(TypedDict):
    unknown_gaps: list[str]  # the columns in which a gap is estimated
    dependence: Dependence
    rows_without_values: int
    target_markers: list[float]
    class_factors: np.ndarray | None  # which move the decision, and not the probabilities
    threshold: dict[Any, float] | None


class TunedModel(format1.TunedModel, Additions):
    pass


def upgraded(stored: Any) -> Any:
    """With these additions, a model of format 1 answers as it did."""
    additions: Additions = {
        "unknown_gaps": [],
        "dependence": {"groups": None, "group_name": "", "times": None, "time_name": ""},
        "rows_without_values": 0,
        "target_markers": [],
        "class_factors": None,
        "threshold": None,
    }
    return additions | stored
