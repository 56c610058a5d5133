"""Format 2: what an automatic model holds beyond format 1. All else is still in that format."""

from typing import Any, TypedDict

import numpy as np

from nearkin.storage import format1

VERSION = 2


class Circle(TypedDict):
    """The coding of a column whose kind is "weekday", "season" or "hour"."""

    contrast: float


class Centred(TypedDict):
    """The coding of a column whose kind is "vector" or "place"."""

    centre: np.ndarray
    slope: float
    contrast: float


class Words(TypedDict):
    words: list[str]
    rarities: np.ndarray


class Topics(Centred, Words):
    """The coding of a column whose kind is "text"."""

    axes: np.ndarray


class Dependence(TypedDict):
    groups: np.ndarray | None
    group_name: str
    times: np.ndarray | None
    time_name: str


class Ramps(TypedDict):
    knots: np.ndarray


class Indicators(TypedDict):
    levels: list[str]


class Components(TypedDict):
    centre: np.ndarray


class Bumps(TypedDict):
    centres: np.ndarray
    widths: np.ndarray


class Effect(TypedDict):
    place: int  # of its column among `names`
    basis: str
    fields: Any  # of the basis, as its own schema lists them
    table: np.ndarray


class Adjustment(TypedDict):
    effects: list[Effect]
    intercept: np.ndarray
    link: str
    ceiling: float
    strength: float
    held_rows: np.ndarray
    held_out: np.ndarray  # for each of those, the baseline of a fit that had not seen it


class Additions(TypedDict):
    unknown_gaps: list[str]  # the columns in which a gap is estimated
    dependence: Dependence
    rows_without_values: int
    target_markers: list[float]
    class_factors: np.ndarray | None  # which move the decision, and not the probabilities
    threshold: dict[Any, float] | None
    later_rows: int  # at the end, which were taken in after the choices were made
    blends: np.ndarray | None  # by blend and by column of `names`
    adjustment: Adjustment | None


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
        "later_rows": 0,
        "blends": None,
        "adjustment": None,
    }
    return additions | stored
