"""What a user may fix of an automatic model. The automatic estimators describe each setting."""

import dataclasses
import numbers
from collections.abc import Mapping
from dataclasses import KW_ONLY
from typing import Any

import numpy as np

from nearkin.neighbors import weights as kernels
from nearkin.neighbors.settings import COUNT, Rule, check_settings, one_of
from nearkin.search.spaces.catalogue import POWERS, check_metric
from nearkin.search.validation import ParameterError
from nearkin.tables.kinds.scale import SCALINGS
from nearkin.tuning.scoring import AMOUNT_SCORES, CLASS_SCORES, is_class_score

METRICS = (*POWERS, "minkowski", "cosine")


def _is_threshold(value: Any) -> bool:
    share = next(iter(value.values())) if isinstance(value, Mapping) and len(value) == 1 else value
    return (
        share == "f1"
        if isinstance(share, str)
        else isinstance(share, numbers.Real) and 0 < float(share) < 1
    )


_RULES = {
    "threshold": Rule(
        lambda value: value is None or _is_threshold(value),
        "a share between 0 and 1, 'f1', a dict of one class and either, or None",
    ),
    "adjust": one_of(None, besides=bool | np.bool_, words="True, False"),
    "n_neighbors": COUNT,
    "weights": one_of(*kernels.NAMES, None),
    "metric": one_of(*METRICS, None),
    "scaling": one_of(*SCALINGS, None),
    "column_weights": one_of("equal", "learn", None, besides=Mapping, words="a dict"),
    "class_weight": one_of("balanced", None, besides=Mapping, words="a dict"),
}


@dataclasses.dataclass(eq=False, repr=False)
class TableSettings:
    n_neighbors: int | None = None
    _: KW_ONLY
    weights: str | None = None
    metric: str | None = None
    p: float | None = None
    scaling: str | None = None
    column_weights: Any = None
    adjust: bool | None = None
    scoring: str | None = None
    drop: Any = None
    keep: Any = None
    categorical: Any = None
    missing: Any = None
    progress: bool | None = None
    n_jobs: int | None = None
    device: Any = None


@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class ClassifierSettings(TableSettings):
    class_weight: Any = None
    threshold: Any = None
    any_k: bool = False


def check_table_settings(settings: dict[str, Any], *, classify: bool) -> None:
    scoring = one_of(*(CLASS_SCORES if classify else AMOUNT_SCORES), None)
    if classify:
        scoring = scoring._replace(holds=lambda score: score is None or is_class_score(score))
    check_settings(settings, _RULES | {"scoring": scoring}, "{}")
    check_metric(settings["metric"], settings["p"])
    if settings.get("threshold") is not None and settings["class_weight"] is not None:
        raise ParameterError("give a threshold or class weights, not both: each moves the decision")
