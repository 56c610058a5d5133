"""Format 1: every field that a saved file or a pickle holds. docs/file-format.md describes it.

These names never change. A change of meaning is a new format, with a file of its own.
"""

from typing import Any, NotRequired, TypedDict

import numpy as np

VERSION = 1


class IndexOptions(TypedDict):
    metric: Any
    p: Any
    metric_params: Any
    algorithm: str
    n_jobs: Any
    device: Any


class Index(TypedDict):
    X: Any
    options: IndexOptions
    ids: int | np.ndarray | None  # the first or all; None counts from 0
    kept: np.ndarray | None  # the ids that are not removed, if X still holds the others
    issued: int
    names: NotRequired[list[str] | None]
    shuffled: NotRequired[bool]
    fingerprint: NotRequired[list[int]]
    home: NotRequired[Any]  # the device of rows that were a tensor; None in a file


class Rows(TypedDict):
    """What every estimator of scikit-learn's kind holds."""

    X: Any
    names: list[str] | None
    column_names: NotRequired[list[str] | None]  # even those that scikit-learn overlooks
    home: NotRequired[Any]


class Targets(TypedDict):
    """What such an estimator holds besides, if its rows vote."""

    y: np.ndarray
    classes: np.ndarray | None  # of a single output, with those that have no row yet
    sample_weight: np.ndarray | None
    labels: np.ndarray | None
    target_name: str
    output_names: NotRequired[list[str] | None]


class Column(TypedDict):
    name: str
    kind: str
    values: np.ndarray
    levels: list[str]
    unit: str


class Training(TypedDict):
    header: list[str]
    named: bool
    missing: tuple[str, ...]
    columns: list[Column]
    left_out: dict[str, str]
    labels: np.ndarray | None
    label_name: str
    target_name: str
    target_place: int | None
    targets: np.ndarray
    classes: np.ndarray | None
    sample_weights: np.ndarray | None
    rows_without_target: int
    used: np.ndarray


class Scale(TypedDict):
    knots: np.ndarray
    heights: np.ndarray
    slope: float
    fill: float
    marks_gaps: bool
    contrast: float


class Levels(TypedDict):
    patterns: np.ndarray
    contrast: float


class Curve(TypedDict):
    ks: np.ndarray
    errors: np.ndarray
    standard_errors: np.ndarray
    scoring: str
    method: str
    any_k: Any


class TunedModel(TypedDict):
    """What an automatic estimator holds."""

    training: Training
    names: list[str]  # of the columns that are used, in the order of the next two
    codings: list[Any]  # a Scale or Levels, as its column's kind needs
    column_weights: np.ndarray
    distance: list[Any]  # the metric's name, and p
    scaling: str
    kernel: str
    k: int
    curve: Curve
    order: np.ndarray
    row_weights: np.ndarray
    originals: np.ndarray
    leaks: dict[str, str]
