"""Format 3: what is added by a recall, keys, fields, bfloat16 and `prepare`."""

from typing import Any, NotRequired, TypedDict

import numpy as np

VERSION = 3


class Aim(TypedDict):
    """An estimator has only the `recall`, among its settings."""

    recall: float
    examples: np.ndarray | None  # of the queries that `calibrate` was given


class Field(TypedDict):
    name: str
    levels: np.ndarray  # rising: strings, int64, floats, truth values or microseconds
    codes: np.ndarray  # int32, by row: 1 for the first level and so on, or 0 for no value


class Records(TypedDict):
    keys: np.ndarray | None  # strings, or whole numbers
    fields: list[Field]


class Additions(TypedDict):
    """What an index holds beyond format 1."""

    aim: NotRequired[Any]  # an Aim
    records: NotRequired[Any]  # Records
    prepared: NotRequired[list[int]]  # each k
